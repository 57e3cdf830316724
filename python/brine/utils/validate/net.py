"""Checks addresses. One may have a prefix length after it."""

import ipaddress
import re
from typing import Any, Callable


def _parses(parse: Callable[[str], Any], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def ipv4_addr(addr: str) -> bool:
    return _parses(ipaddress.IPv4Interface, addr)


def ipv6_addr(addr: str) -> bool:
    return _parses(ipaddress.IPv6Interface, addr)


def ip_addr(addr: str) -> bool:
    return ipv4_addr(addr) or ipv6_addr(addr)


def netmask(mask: str) -> bool:
    return "." in mask and _parses(ipaddress.IPv4Network, f"0.0.0.0/{mask}")


def mac(addr: str) -> bool:
    return bool(
        re.fullmatch(r"\w\w([:-])(\w\w\1){4}\w\w|(\w{4}\.){2}\w{4}", addr)
    ) and _parses(bytes.fromhex, re.sub("[:.-]", "", addr))
