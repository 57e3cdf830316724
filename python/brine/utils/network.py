"""Addresses. What describes this host works only in an extension."""

from __future__ import annotations

import ipaddress
import socket
from typing import Any, Callable

from .. import _node


def _native(name: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _node.call_function(name, args, kwargs)

    return call


interfaces = linux_interfaces = _native("network.interfaces")
interface, interface_ip = _native("network.interface"), _native("network.interface_ip")
ip_addrs, ip_addrs6 = _native("network.ip_addrs"), _native("network.ip_addrs6")
subnets, subnets6 = _native("network.subnets"), _native("network.subnets6")
hw_addr = _native("network.hw_addr")
get_fqhostname = socket.getfqdn


def _version(ip: Any) -> int | None:
    try:
        return ipaddress.ip_address(ip).version
    except ValueError:
        return None


def is_ip(ip: Any) -> bool:
    return _version(ip) is not None


def is_ipv4(ip: Any) -> bool:
    return _version(ip) == 4


def is_ipv6(ip: Any) -> bool:
    return _version(ip) == 6


def is_subnet(cidr: Any) -> bool:
    try:
        return "/" in cidr and bool(ipaddress.ip_network(cidr))
    except (TypeError, ValueError):
        return False


def in_subnet(cidr: str, addr: Any = None) -> bool:
    """Whether any of the addresses, by default this host's, is in the network."""
    if not is_subnet(cidr):
        return False
    given = [addr] if isinstance(addr, str) else addr or ip_addrs() + ip_addrs6()
    return any(ipaddress.ip_address(it) in ipaddress.ip_network(cidr) for it in given)


def calc_net(ipaddr: str, netmask: Any = None) -> str:
    written = ipaddr if netmask is None else f"{ipaddr}/{netmask}"
    return str(ipaddress.ip_network(written, strict=False))


def cidr_to_ipv4_netmask(cidr_bits: Any) -> str:
    return str(ipaddress.ip_network(f"0.0.0.0/{cidr_bits}").netmask)


def get_net_size(mask: str) -> int:
    return ipaddress.ip_network(f"0.0.0.0/{mask}").prefixlen


def host_to_ips(host: str) -> list[Any] | None:
    try:
        return [it[4][0] for it in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
    except OSError:
        return None


def ip_to_host(ip: str) -> str | None:
    try:
        return socket.gethostbyaddr(ip)[0]
    except OSError:
        return None
