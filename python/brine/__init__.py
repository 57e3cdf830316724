"""Salt's Python API, for Brine. A node gives its extensions this package as `salt`."""

from ._submodules import on_demand

__getattr__ = on_demand(__name__)
