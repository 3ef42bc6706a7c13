"""Decides which requests may reach the page: its token, Host and Origin, and a rate limit."""

import ipaddress
import secrets
import socket
from collections import deque
from collections.abc import Iterable
from time import monotonic

import ifaddr
from aiohttp import hdrs, web
from yarl import URL

TOKEN_BYTES = 16
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
WILDCARD_HOSTS = ("0.0.0.0", "::")


class AccessPolicy:
    def __init__(self, listen_host: str, allowed_hosts: Iterable[str] = ()) -> None:
        """`allowed_hosts` are further names of this machine, such as a reverse proxy's."""
        self.token = secrets.token_urlsafe(TOKEN_BYTES)
        names = [*LOOPBACK_NAMES, listen_host, *allowed_hosts]
        if not is_loopback(listen_host):
            names += [socket.gethostname(), f"{socket.gethostname()}.local"]
        self._hosts = {name.lower() for name in names}

    def check_request(self, request: web.Request) -> None:
        """Raise an HTTP error unless the Host, the Origin and the token are valid.

        The Host check prevents DNS rebinding. The port is not checked, so that tunnels work.
        """
        host = request.headers.get(hdrs.HOST, "").lower()
        local_address = request.get_extra_info("sockname", ("",))[0]
        if _parse_host_name(host) not in {*self._hosts, local_address}:
            raise web.HTTPForbidden(
                text="The Host header is not a name of this machine. "
                "Use the printed address, or pass --allow-host."
            )
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="The Origin header names another site.")
        bearer = request.headers.get(hdrs.AUTHORIZATION, "").removeprefix("Bearer ")
        tokens = bearer, request.query.get("token", "")
        if not any(text.isascii() and secrets.compare_digest(text, self.token) for text in tokens):
            raise web.HTTPUnauthorized(
                text="The token is missing or wrong. Open the address that `eqa web` printed.",
                headers={hdrs.WWW_AUTHENTICATE: "Bearer"},
            )


class RateLimiter:
    """Allows `max_count` requests in any `period_seconds`."""

    def __init__(self, max_count: int, period_seconds: float) -> None:
        self._times: deque[float] = deque(maxlen=max_count)
        self._period_seconds = period_seconds

    def count_request(self) -> None:
        """Raise HTTPTooManyRequests if the limit is reached."""
        now, times = monotonic(), self._times
        if len(times) == times.maxlen and now - times[0] < self._period_seconds:
            raise web.HTTPTooManyRequests(
                text=f"The limit is {times.maxlen} questions in {self._period_seconds:g} s.",
                headers={hdrs.RETRY_AFTER: f"{self._period_seconds:.0f}"},
            )
        times.append(now)


def is_loopback(host: str) -> bool:
    """Return whether only this machine can connect to the name or address `host`."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def list_page_urls(listen_host: str, port: int, token: str) -> list[str]:
    """Return the page's address on each interface of `listen_host`, loopback last."""
    hosts = [listen_host]
    if listen_host in WILDCARD_HOSTS:
        addresses = (
            ipaddress.ip_address(entry.ip if isinstance(entry.ip, str) else entry.ip[0])
            for adapter in ifaddr.get_adapters()
            for entry in adapter.ips
        )
        version = ipaddress.ip_address(listen_host).version
        hosts = [
            str(item) for item in addresses if item.version == version and not item.is_link_local
        ]
    return [
        str(URL.build(scheme="http", host=host, port=port, path="/", query={"token": token}))
        for host in sorted(hosts, key=is_loopback)
    ]


def _parse_host_name(host: str) -> str | None:
    try:
        url = URL(f"//{host}")
        return url.host if url.raw_authority == host and "@" not in host else None
    except ValueError:
        return None
