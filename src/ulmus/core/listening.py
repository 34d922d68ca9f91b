"""What Ulmus's two servers share: a socket, a token, and a clean end."""

import ipaddress
import os
import re
import secrets
import signal
import socket
from collections.abc import Iterable

from ulmus.core.errors import UlmusError, UsageError


def listen(host: str, ports: Iterable[int]) -> socket.socket:
    """Open a socket on the first of the ports that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            listener = socket.create_server((host.strip("[]"), port), family=family)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        else:  # or an answer's body waits 40 ms for its head to be acknowledged
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise UlmusError(f"Cannot listen on {host}, port {port}: {reason}. Give another --port or --host.")


def address_of(listener: socket.socket) -> str:
    address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
    name = f"[{address}]" if address.version == 6 else str(address)
    return f"http://{socket.gethostname() if address.is_unspecified else name}:{port}"


def token_in(variable: str) -> str | None:
    if (given := os.environ.get(variable, "").strip()) and not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", given):
        raise UsageError(f"{variable} should be 16 to 200 letters, digits, - or _.")
    return given or None


def new_token() -> str:
    return secrets.token_urlsafe(24)


def end_as_on_ctrl_c() -> None:
    for ending in ("SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, ending, signal.SIGTERM), signal.default_int_handler)
