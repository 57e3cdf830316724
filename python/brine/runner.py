"""Runs runners."""

from typing import Any, Mapping

from . import _node
from ._relay_client import RelayClient, split_low


class RunnerClient(RelayClient):
    """Does what `brine run` does."""

    client = "runner"

    def cmd_async(self, low: Mapping[str, Any]) -> Any:
        """Starts the runner, and gives its `jid` and `tag`."""
        return _node.ask(self.opts, {"client": "runner_async", **split_low(low)})[0]
