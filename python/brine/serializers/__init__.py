"""Salt's serializers for JSON and YAML."""

from .._submodules import on_demand
from ..exceptions import SaltException


class DeserializationError(SaltException):
    pass


class SerializationError(SaltException):
    pass


__getattr__ = on_demand(__name__)
