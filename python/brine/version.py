"""The Salt release whose behaviour Brine follows."""

__version_info__ = (3008, 4)
__version__ = ".".join(map(str, __version_info__))
