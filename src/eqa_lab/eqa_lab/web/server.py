"""The HTTP server: the page, its WebSocket of updates, and the ask and stop requests."""

import asyncio
import secrets
import threading
import unicodedata
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol

import msgspec
from aiohttp import WSMsgType, web

from eqa_core import EqaError
from eqa_core.question.grammar import MAX_QUESTION_LENGTH
from eqa_lab.views.templates import render_template
from eqa_lab.web.access import AccessPolicy, RateLimiter
from eqa_lab.web.live_state import LiveState, Serializer

MAX_BODY_BYTES = 4096
MAX_SOCKET_MESSAGE_BYTES = 64
MAX_VIEWERS = 8
MAX_QUESTIONS_PER_PERIOD = 10
QUESTION_PERIOD_SECONDS = 10.0
MIN_UPDATE_INTERVAL_SECONDS = 1 / 30
MAX_UPDATE_INTERVAL_SECONDS = 1.0  # an empty update shows the page that the connection works
ACKNOWLEDGEMENT_TIMEOUT_SECONDS = 10.0
COMMAND_TIMEOUT_SECONDS = 5.0
SHUTDOWN_TIMEOUT_SECONDS = 0.1
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; "
    "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # with no-referrer, Firefox sends `Origin: null`
    "X-Content-Type-Options": "nosniff",
}


class RobotCommands(Protocol):
    """Thread-safe commands. A future holds a message for the user, or an EqaError."""

    def ask_question(self, text: str) -> Future[str]:
        """Return a future that completes once the navigator has accepted `text`."""

    def stop_robot(self) -> Future[str]:
        """Return a future that completes once the navigator has stopped the robot."""


class AskRequest(msgspec.Struct, forbid_unknown_fields=True):
    question: str


class PageServer:
    def __init__(self, state: LiveState, commands: RobotCommands, policy: AccessPolicy) -> None:
        self._state, self._commands, self._policy = state, commands, policy
        self._question_limiter = RateLimiter(MAX_QUESTIONS_PER_PERIOD, QUESTION_PERIOD_SECONDS)

    @contextmanager
    def serve_in_thread(self, host: str, port: int) -> Iterator[int]:
        """Serve until the context exits, and yield the port. `port` 0 selects a free one."""
        runner = web.AppRunner(
            self._build_application(), access_log=None, shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS
        )
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield asyncio.run_coroutine_threadsafe(_listen(runner, host, port), loop).result()
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    def _build_application(self) -> web.Application:
        @web.middleware
        async def check_access(
            request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
        ) -> web.StreamResponse:
            self._policy.check_request(request)
            return await handler(request)

        async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(RESPONSE_HEADERS)

        application = web.Application(middlewares=[check_access], client_max_size=MAX_BODY_BYTES)
        application.on_response_prepare.append(add_headers)
        application.add_routes(
            [
                web.get("/", self._get_page),
                web.get("/updates", self._stream_updates),
                web.post("/ask", self._post_question),
                web.post("/stop", self._post_stop),
            ]
        )
        return application

    async def _get_page(self, _: web.Request) -> web.Response:
        nonce = secrets.token_urlsafe()
        return web.Response(
            text=render_template("web/page.html", nonce=nonce, max_length=MAX_QUESTION_LENGTH),
            content_type="text/html",
            headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY.format(nonce=nonce)},
        )

    async def _post_question(self, request: web.Request) -> web.Response:
        text = _parse_question(await request.read())
        self._question_limiter.count_request()
        return await _await_command(self._commands.ask_question(text))

    async def _post_stop(self, _: web.Request) -> web.Response:
        return await _await_command(self._commands.stop_robot())

    async def _stream_updates(self, request: web.Request) -> web.WebSocketResponse:
        if self._state.viewer_count >= MAX_VIEWERS:
            raise web.HTTPServiceUnavailable(text=f"The limit is {MAX_VIEWERS} open pages.")
        connection = web.WebSocketResponse(max_msg_size=MAX_SOCKET_MESSAGE_BYTES, compress=False)
        changed = asyncio.Event()
        listener = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)
        self._state.add_listener(listener)
        try:
            await connection.prepare(request)
            with suppress(ConnectionError, asyncio.TimeoutError):
                await self._send_updates(connection, changed)
        finally:
            self._state.remove_listener(listener)
        return connection

    async def _send_updates(
        self, connection: web.WebSocketResponse, changed: asyncio.Event
    ) -> None:
        """Send one update per acknowledgement, so that no queue of old frames builds up."""
        sent: dict[str, Serializer] = {}
        while True:
            changed.clear()
            update = await asyncio.to_thread(self._state.serialize_changes, sent)
            await asyncio.wait_for(connection.send_str(update), ACKNOWLEDGEMENT_TIMEOUT_SECONDS)
            await asyncio.sleep(MIN_UPDATE_INTERVAL_SECONDS)
            acknowledgement = await connection.receive(ACKNOWLEDGEMENT_TIMEOUT_SECONDS)
            if acknowledgement.type != WSMsgType.TEXT:
                return
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(changed.wait(), MAX_UPDATE_INTERVAL_SECONDS)


async def _listen(runner: web.AppRunner, host: str, port: int) -> int:
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, UnicodeError) as error:
        raise EqaError(
            f"Cannot listen on {host}, port {port}: {error}. Pass another --host or --port."
        ) from None
    return runner.addresses[0][1]


def _parse_question(body: bytes) -> str:
    try:
        text = " ".join(msgspec.json.decode(body, type=AskRequest).question.split())
    except (msgspec.DecodeError, UnicodeError) as error:
        raise web.HTTPBadRequest(
            text=f'Expected JSON like {{"question": "..."}}. {error}'
        ) from None
    if not 0 < len(text) <= MAX_QUESTION_LENGTH:
        raise web.HTTPBadRequest(
            text=f"The question has {len(text)} characters; expected 1 to {MAX_QUESTION_LENGTH}."
        )
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise web.HTTPBadRequest(text="The question contains a control character.")
    return text


async def _await_command(future: Future[str]) -> web.Response:
    """A timeout cancels `future`."""
    try:
        message = await asyncio.wait_for(asyncio.wrap_future(future), COMMAND_TIMEOUT_SECONDS)
    except asyncio.TimeoutError:
        raise web.HTTPGatewayTimeout(
            text=f"The navigator did not respond within {COMMAND_TIMEOUT_SECONDS:g} s."
        ) from None
    except EqaError as error:
        raise web.HTTPConflict(text=str(error)) from None
    return web.Response(text=message)
