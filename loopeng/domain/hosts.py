"""Rules for the hosts and addresses that a command may reach through the worker's proxy."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import AfterValidator

HTTP_PORT, HTTPS_PORT = 80, 443
_LABEL = r"[a-z0-9_][a-z0-9_-]{0,62}"
_HOST = re.compile(rf"(?:({_LABEL}(?:\.{_LABEL})*)\.?|\[([0-9a-f:.]+)\])(?::([0-9]{{1,5}}))?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_LONGEST_NAME = 253
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def parse(text: str, default_port: int) -> tuple[str, int] | None:
    """Returns the name and port of `NAME` or `NAME:PORT`, or None if it is invalid.

    Each host has one spelling: lower case, no final dot, and an address in its standard form.
    """
    found = _HOST.fullmatch(text.lower()) if text.isascii() else None
    if not found or (found[3] and not 0 < int(found[3]) < 65536):
        return None
    name = found[1]
    try:
        if found[2]:
            name = str(ipaddress.IPv6Address(found[2]))
        elif _NUMBER.fullmatch(name.rpartition(".")[2]):
            ipaddress.IPv4Address(name)  # resolvers also read 0x7f.1 and 2130706433 as addresses
    except ValueError:
        return None
    return (name, int(found[3] or default_port)) if len(name) <= _LONGEST_NAME else None


def join(name: str, port: int | None) -> str:
    return (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")


def _entry(text: str) -> str:
    entry = text.strip()
    is_wildcard = entry.startswith("*.")
    # With a letter in place of the star, a wildcard before an address is invalid too.
    host = parse(f"x{entry[1:]}" if is_wildcard else entry, 0)
    if not host or (is_wildcard and "." not in host[0]):
        raise ValueError(
            "this is not a host; write NAME, NAME:PORT or *.NAME, with no scheme, password or path"
        )
    return f"*{join(*host)[1:]}" if is_wildcard else join(*host)


def _exact_entry(text: str) -> str:
    if (entry := _entry(text)).startswith("*"):
        raise ValueError("a credential goes to one exact host; remove the `*.`")
    return entry


Host = Annotated[str, AfterValidator(_entry)]
ExactHost = Annotated[str, AfterValidator(_exact_entry)]


def split(entry: str) -> tuple[str, int | None]:
    """The name, without an IPv6 address's brackets, and the port if the entry has one."""
    name, _, port = entry.rpartition(":")
    return (name.strip("[]"), int(port)) if port.isdecimal() else (entry.strip("[]"), None)


def matches(entries: Iterable[str], name: str, port: int) -> bool:
    """Whether an entry covers a host from `parse`. An entry without a port means 80 and 443."""
    return any(
        (name.endswith(own[1:]) if own.startswith("*.") else name == own)
        and port in ((own_port,) if own_port else (HTTP_PORT, HTTPS_PORT))
        for own, own_port in map(split, entries)
    )


def covers(entries: Iterable[str], entry: str) -> bool:
    """Whether `entries` allow this entry on its port, or on HTTPS's if it names none."""
    name, port = split(entry)
    return matches(entries, name, port or HTTPS_PORT)


def is_public(address: str) -> bool:
    """False for loopback, link-local, private and reserved space, also if it is wrapped in IPv6."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else None
        if inner := parsed.ipv4_mapped or parsed.sixtofour or translated:
            return is_public(str(inner))
        if parsed.is_site_local or parsed.teredo:
            return False
    return parsed.is_global and not (parsed.is_multicast or parsed.is_reserved)


@dataclass(frozen=True)
class HostRules:
    """What the proxy lets the commands of one sandbox do."""

    allowed: tuple[str, ...] | None = None  # the loop's `allow.hosts`; None is any host
    ceiling: tuple[str, ...] | None = None  # the fleet's `hosts`; None is any host
    private: tuple[str, ...] = ()  # the hosts that may be at an address that is not public
    credentials: Mapping[str, str] = field(default_factory=dict)  # a host, and a variable's name

    def lists(self, name: str) -> bool:
        """Whether any entry has exactly this name, on any port."""
        entries = (*(self.allowed or ()), *(self.ceiling or ()), *self.private, *self.credentials)
        return any(split(entry)[0] == name for entry in entries)

    def refusal(self, name: str, port: int) -> str | None:
        """Why this host is not allowed, or None."""
        if self.ceiling is not None and not matches(self.ceiling, name, port):
            return "it is not under `hosts` in the fleet file"
        if self.allowed is not None and not matches(self.allowed, name, port):
            return "it is not under `allow.hosts` in the loop file"
        return None

    def address_refusal(self, name: str, port: int, address: str) -> str | None:
        """Why this host is not allowed at an address that its name resolves to, or None."""
        if is_public(address) or matches(self.private, name, port):
            return None
        return f"its address {address} is not public; list it under `hosts` in the fleet file"

    def credential(self, name: str, port: int, is_tls: bool) -> str | None:
        """The worker's variable that holds the Authorization header for this host."""
        for entry, variable in self.credentials.items():
            own, own_port = split(entry)
            if own == name and (port == own_port if own_port else is_tls and port == HTTPS_PORT):
                return variable
        return None
