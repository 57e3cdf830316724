"""Code for Salt often uses a submodule that only Salt itself has imported."""

import importlib
from typing import Any, Callable


def on_demand(package: str) -> Callable[[str], Any]:
    def import_submodule(name: str) -> Any:
        try:
            return importlib.import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
            message = f"Brine's package lacks `salt{package[len('brine') :]}.{name}`"
            raise AttributeError(message) from None

    return import_submodule
