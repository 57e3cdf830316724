"""What the clients of runners and of wheel functions share."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from . import _node
from .client import refuse_credentials


class RelayClient:
    client = ""

    def __init__(self, opts: Mapping[str, Any], context: Any = None) -> None:
        self.opts = opts

    def cmd(
        self,
        fun: str,
        arg: Sequence[Any] | None = None,
        pub_data: Any = None,
        kwarg: Mapping[str, Any] | None = None,
        print_event: bool = True,
        full_return: bool = False,
    ) -> Any:
        """Runs the function, and gives its return."""
        low = {"client": self.client, "fun": fun, "arg": arg, "kwarg": kwarg}
        value, retcode = _node.ask(self.opts, low)
        if not full_return:
            return value
        name = f"{self.client}.{fun}"
        return {
            "fun": name,
            "return": value,
            "success": not retcode,
            "retcode": retcode,
        }

    def cmd_sync(
        self, low: Mapping[str, Any], timeout: Any = None, full_return: bool = False
    ) -> Any:
        """Like `cmd`, for a dict of `fun`, `arg` and the keywords."""
        result = self.cmd(**split_low(low), full_return=full_return)
        return {"data": result} if full_return else result

    def low(self, fun: str, low: Mapping[str, Any], **options: Any) -> Any:
        return self.cmd(**split_low({**low, "fun": fun}), **options)

    def destroy(self) -> None:
        """A client holds nothing open between calls."""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()


def split_low(low: Mapping[str, Any]) -> dict[str, Any]:
    refuse_credentials(low)
    kwarg = {key: value for key, value in low.items() if key != "client"}
    fun, arg = kwarg.pop("fun"), kwarg.pop("arg", None)
    kwarg.update(kwarg.pop("kwarg", None) or {})
    return {"fun": fun, "arg": arg, "kwarg": kwarg}
