"""The live page's server: access checks, limits and flow control."""

import http.client
import json
from concurrent.futures import Future

import pytest

from eqa_core import EqaError
from eqa_lab.web import server
from eqa_lab.web.access import AccessPolicy, list_page_urls
from eqa_lab.web.live_state import LiveState

QUESTION_BODY = json.dumps({"question": " where is\nthe sofa? "})
SOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


class RecordingCommands:
    def __init__(self):
        self.calls, self.is_responsive = [], True

    def ask_question(self, text):
        self.calls.append(text)
        reply = Future()
        if self.is_responsive:
            reply.set_result("")
        return reply

    def stop_robot(self):
        return self.ask_question("stop")


class PageClient:
    def __init__(self, port, token, commands):
        self.port, self.token, self.commands, self.connections = port, token, commands, []

    def send_request(self, method, path, body=None, **headers):
        self.connections.append(connection := http.client.HTTPConnection("127.0.0.1", self.port))
        connection.request(method, path, body, {"Authorization": f"Bearer {self.token}"} | headers)
        return connection.getresponse()


@pytest.fixture
def client():
    policy, commands = AccessPolicy("127.0.0.1", ["Robot.example"]), RecordingCommands()
    with server.PageServer(LiveState(), commands, policy).serve_in_thread("127.0.0.1", 0) as port:
        yield (page_client := PageClient(port, policy.token, commands))
        for connection in page_client.connections:
            connection.close()


def test_every_route_requires_token_host_and_origin(client):
    for method, path in (("GET", "/"), ("GET", "/updates"), ("POST", "/ask"), ("POST", "/stop")):
        for headers, status in (
            ({"Authorization": ""}, 401),
            ({"Authorization": f"Bearer {client.token[:-1]}"}, 401),
            ({"Authorization": "Bearer \xe9"}, 401),
            ({"Host": f"other.example:{client.port}"}, 403),
            ({"Host": "localhost.other.example"}, 403),
            ({"Host": "other.example@localhost"}, 403),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ):
            assert client.send_request(method, path, QUESTION_BODY, **headers).status == status
    assert client.commands.calls == []


def test_tunnelled_and_allowed_hosts_are_accepted(client):
    for scheme, host in (("http", "localhost:9"), ("http", "[::1]:9"), ("https", "robot.example")):
        headers = {"Host": host, "Origin": f"{scheme}://{host}"}
        assert client.send_request("POST", "/ask", QUESTION_BODY, **headers).status == 200
    assert client.commands.calls == ["where is the sofa?"] * 3


def test_invalid_questions_do_not_reach_the_robot(client):
    for body, status in (
        (b"where is the sofa", 400),
        (b'{"question": 3}', 400),
        (b'{"question": " "}', 400),
        (b'{"question": "a\\u0000b"}', 400),
        (b'{"question": "\\ud800"}', 400),
        (b'{"question": "\xff"}', 400),
        (json.dumps({"question": "a" * 301}), 400),
        (json.dumps({"question": "a" * 5000}), 413),
    ):
        assert client.send_request("POST", "/ask", body).status == status, body
    assert client.commands.calls == []


def test_questions_and_viewers_are_limited_but_stops_are_not(client, monkeypatch):
    monkeypatch.setattr("eqa_lab.web.access.monotonic", lambda: 0.0)
    statuses = [client.send_request("POST", "/ask", QUESTION_BODY).status for _ in range(11)]
    assert statuses == [200] * 10 + [429]
    statuses = [client.send_request("GET", "/updates", **SOCKET_HEADERS).status for _ in range(9)]
    assert statuses == [101] * 8 + [503]
    assert {client.send_request("POST", "/stop").status for _ in range(20)} == {200}


def test_unconfirmed_stop_is_an_error(client, monkeypatch):
    monkeypatch.setattr(server, "COMMAND_TIMEOUT_SECONDS", 0.01)
    client.commands.is_responsive = False
    assert client.send_request("POST", "/stop").status == 504


def test_occupied_port_is_a_user_error(client):
    other = server.PageServer(LiveState(), RecordingCommands(), AccessPolicy("127.0.0.1"))
    with pytest.raises(EqaError, match="--port"), other.serve_in_thread("127.0.0.1", client.port):
        pass


def test_state_serializes_only_the_latest_unsent_values():
    state, sent, computed = LiveState(), {}, []
    state.set_value("route", [1])
    for index in range(3):
        state.set_lazy_value("camera", lambda index=index: computed.append(index) or index)
    assert json.loads(state.serialize_changes(sent)) == {"route": [1], "camera": 2}
    state.set_value("route", [1, 2])
    assert json.loads(state.serialize_changes(sent)) == {"route": [1, 2]}
    assert json.loads(state.serialize_changes({})) == {"route": [1, 2], "camera": 2}
    assert computed == [2]


def test_printed_urls_name_real_addresses():
    assert list_page_urls("::1", 81, "t") == ["http://[::1]:81/?token=t"]
    assert list_page_urls("0.0.0.0", 81, "t")[-1] == "http://127.0.0.1:81/?token=t"


def test_simulation_option_cannot_be_combined_with_connect(eqa):
    status, _, stderr = eqa("web", "--connect", "--house", "3")
    assert status == 2
    assert "--house starts a simulation" in stderr
