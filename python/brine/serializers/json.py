"""JSON."""

from typing import Any

from ..utils import json
from . import DeserializationError, SerializationError


def serialize(obj: Any, **options: Any) -> str:
    try:
        return json.dumps(obj, **options)
    except (TypeError, ValueError) as error:
        raise SerializationError(error) from None


def deserialize(source: Any, **options: Any) -> Any:
    try:
        return (json.load if hasattr(source, "read") else json.loads)(source, **options)
    except ValueError as error:
        raise DeserializationError(error) from None
