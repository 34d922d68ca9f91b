"""Normalises a cluster's address, as Ray prints it or as people type it, and checks that it answers."""

import socket
from urllib.parse import urlsplit

CLIENT = "ray://"  # from a machine that is not itself a node

_PORTS = {"": 6379, CLIENT: 10001}
_CONNECTING = 5.0  # seconds


def tidy_address(given: str) -> str:
    address = given.strip(" '\"/").lower()
    if address == "auto":
        return address
    scheme = CLIENT if address.startswith(CLIENT) else ""
    url = urlsplit(f"//{address.removeprefix(scheme)}")
    if not url.hostname or url.path or url.query or url.username or len(address.split()) > 1:
        raise ValueError(
            "It should be the head's HOST:PORT as `ray start` prints it, ray://HOST:PORT, or auto"
        )
    return f"{scheme}{url.netloc}" + ("" if url.port else f":{_PORTS[scheme]}")


def why_unreachable(address: str) -> str | None:
    """Say why nothing answers at the address, or None. Ray would try for minutes, then end the process."""
    url = urlsplit(f"//{address.removeprefix(CLIENT)}")
    try:
        socket.create_connection((url.hostname, url.port or 0), _CONNECTING).close()
    except (OSError, UnicodeError) as error:
        return str(getattr(error, "strerror", None) or error).lower()
    return None
