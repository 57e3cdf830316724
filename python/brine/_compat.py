"""Private in Salt, and yet extensions import `ipaddress` from it."""

import ipaddress

__all__ = ["ipaddress"]
