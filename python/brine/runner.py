"""Runs runners."""

from ._relay_client import RelayClient


class RunnerClient(RelayClient):
    """Does what `brine run` does."""

    client = "runner"
