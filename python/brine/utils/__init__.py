"""The helpers of Salt's that extensions commonly import."""

from .._submodules import on_demand

__getattr__ = on_demand(__name__)
