"""Ordered dicts."""

from collections import OrderedDict

__all__ = ["OrderedDict"]
