"""What kind of host this is. Brine runs only on Linux."""

import os


def is_linux() -> bool:
    return True


def is_aarch64() -> bool:
    return os.uname().machine == "aarch64"


def _never() -> bool:
    return False


is_windows = is_darwin = is_sunos = is_smartos = is_aix = is_junos = _never
is_freebsd = is_netbsd = is_openbsd = is_proxy = spawning_platform = _never
is_smartos_zone = is_smartos_globalzone = _never
