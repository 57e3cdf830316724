#!py
import salt.runner


def run():
    known = salt.runner.RunnerClient(__opts__).cmd("inventory.get", [__grains__["id"]], print_event=False)
    return {"inventory": known}
