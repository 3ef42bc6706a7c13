"""The options of the page's server."""

from collections.abc import Callable
from typing import NamedTuple


class ServerConfig(NamedTuple):
    host: str
    port: int  # 0 selects a free port
    allowed_hosts: tuple[str, ...]  # further values of the Host header, without a port
    on_ready: Callable[[int, str], None]  # receives the port and the token
