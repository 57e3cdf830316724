"""HTTP, by the node's own client."""

from typing import Any

from .. import _node


def query(url: str, method: str = "GET", **kwargs: Any) -> Any:
    """Takes the arguments of the function `http.query`."""
    kwargs.pop("opts", None)
    return _node.call_function("http.query", [url], {"method": method, **kwargs})
