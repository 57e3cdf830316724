"""YAML."""

from typing import Any

from ..utils import yaml
from . import DeserializationError


def serialize(obj: Any, **options: Any) -> str:
    text: str = yaml.safe_dump(obj, **options)
    return text[: -len("\n...\n" if text.endswith("\n...\n") else "\n")]


def deserialize(source: Any) -> Any:
    try:
        return yaml.safe_load(source)
    except yaml.YAMLError as error:
        raise DeserializationError(error) from None
