"""Opening the page's port, and telling the user where it is."""

import errno
import fcntl
import ipaddress
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from cairn_bringup.page.access import choose_token
from cairn_core.errors import InputError

_SPARE_PORTS = 10
_SIOCGIFADDR = 0x8915


class Door(NamedTuple):
    listener: socket.socket
    token: str  # empty on loopback, unless one was given

    @property
    def port(self) -> int:
        return self.listener.getsockname()[1]

    def addresses(self) -> list[str]:
        host = ipaddress.ip_address(self.listener.getsockname()[0])
        names = _own_addresses() if host.is_unspecified else [f"[{host}]" if host.version == 6 else str(host)]
        return [f"http://{name}:{self.port}/{self.token}{'/' * bool(self.token)}" for name in names]

    def invitation(self) -> str:
        """With a code to scan for each address that a phone can reach."""
        return "\n".join(
            f"The page is at {address}" + ("" if _is_local(address) else f"\n{qr_code(address)}")
            for address in self.addresses()
        )


def open_door(host: str, port: int) -> Door:
    """A port that is taken gives way to the next, and in the end to any."""
    if not 0 <= port <= 0xFFFF:
        raise InputError(f"The page's port cannot be {port}. Give one from 1024 to 65535, or 0 for any.")
    try:
        # By number, so that a name's address decides whether a token is needed.
        found = socket.getaddrinfo(host.strip(" []"), None, type=socket.SOCK_STREAM)
        family, *_, (number, *_) = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        token = choose_token(needed=not ipaddress.ip_address(number).is_loopback)
        both = family == socket.AF_INET6
        for tried in range(port, min(port + _SPARE_PORTS, 0x10000)):
            try:
                return Door(socket.create_server((number, tried), family=family, dualstack_ipv6=both), token)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        return Door(socket.create_server((number, 0), family=family, dualstack_ipv6=both), token)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"The page cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}. "
            "Give an address of this machine, or 0.0.0.0 for all of them, and a port from 1024 up."
        ) from error


def qr_code(text: str) -> str:
    """Two rows to a line, in light on dark."""
    light = np.pad(cv2.QRCodeEncoder.create().encode(text) > 0, ((1, 2), (2, 2)), constant_values=True)
    pairs = light[:-1:2] + 2 * light[1::2]
    return "\n".join("".join(" \u2580\u2584\u2588"[pair] for pair in row) for row in pairs)


def _is_local(address: str) -> bool:
    return address.startswith(("http://127.", "http://[::1]"))


def _own_addresses() -> list[str]:
    found = []
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has no address
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                found.append(socket.inet_ntoa(reply[20:24]))
    return [number for number in found if not number.startswith("127.")] or found
