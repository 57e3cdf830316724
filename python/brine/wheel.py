"""Manages keys."""

from __future__ import annotations

from typing import Any

from ._relay_client import RelayClient


class WheelClient(RelayClient):
    client = "wheel"

    def call_func(self, fun: str, **kwargs: Any) -> Any:
        return self.cmd(fun, kwarg=kwargs)


Wheel = WheelClient
