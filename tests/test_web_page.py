"""The live page in Chromium, over rclpy, and `eqa web` with its own simulation."""

import json
import os
import signal
import threading
import urllib.request

import numpy as np

from ros_support import HOUSE, QUESTION, TIMEOUT_SECONDS, open_private_graph

# isort: split
from nav_msgs.msg import OccupancyGrid
from playwright.sync_api import expect
from rclpy.action import ActionServer, CancelResponse
from rclpy.task import Future
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger

from eqa_core.motion import ORIGIN
from eqa_core.results import Answer, Detection, TargetPose
from eqa_core.ros.answers import to_answer_fields
from eqa_core.ros.grids import to_grid_message
from eqa_core.ros.images import to_rgb_message
from eqa_core.ros.node import LATCHED_QOS, EqaNode, HealthStatus
from eqa_interfaces.action import Ask
from eqa_lab.ros.web_commands import NavigatorCommands
from eqa_lab.ros.web_feed import StackFeed
from eqa_lab.web.access import AccessPolicy
from eqa_lab.web.live_state import LiveState
from eqa_lab.web.server import PageServer

MARKUP = "<em id=x>\"'</script><img src=x onerror=console.log(1)>&amp;"
LONG_QUESTION = "explore"
FRAME = to_rgb_message(np.full((720, 1280, 3), 90, np.uint8), Header())

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


class FakeNavigator(EqaNode):
    """Echoes a question as its answer. LONG_QUESTION runs until eqa/stop."""

    def __init__(self, **options):
        super().__init__("navigator", **options)
        self.declare_parameters("", [("image_topic", "front/image"), ("odom_topic", "odom")])
        self.questions, self.stopped = [], None
        self.camera = self.create_publisher(Image, "front/image", LATCHED_QOS)
        grid = to_grid_message(np.zeros((40, 60)), 0.1, ORIGIN, Header())
        self.create_publisher(OccupancyGrid, "eqa/map", LATCHED_QOS).publish(grid)
        common = {"color": "red", "position": [1, 1, 0], "probability": 0.9, "image": None}
        objects = [
            {"label": "sofa", "room": "office", **common},
            {"label": MARKUP, "room": "gym", **common},
        ]
        self.create_publisher(String, "eqa/objects", LATCHED_QOS).publish(
            String(data=json.dumps(objects))
        )
        self.create_service(Trigger, "eqa/stop", self.on_stop)
        self.server = ActionServer(
            self, Ask, "eqa/ask", self.execute_goal, cancel_callback=lambda _: CancelResponse.ACCEPT
        )

    def get_health(self):
        self.camera.publish(FRAME)
        return HealthStatus({}, MARKUP)

    def destroy_node(self):
        self.server.destroy()
        super().destroy_node()

    def on_stop(self, *_):
        self.stopped.set_result(None)
        return Trigger.Response(success=True, message="Stopped.")

    async def execute_goal(self, goal):
        self.questions.append(text := goal.request.question)
        if text == LONG_QUESTION:
            self.stopped = Future(executor=self.executor)
            await self.stopped
            goal.abort()
            return Ask.Result(outcome="cancelled", message=MARKUP)
        goal.succeed()
        evidence = (Detection(text, 0, (0.1, 0.1, 0.5, 0.5)),)
        target = TargetPose((1, 1, 0), ORIGIN)
        answer = Answer(text, 0.8, True, cause=text, evidence=evidence, target_pose=target)
        return Ask.Result(outcome="answered", frames=[FRAME], **to_answer_fields(answer))


def test_page_asks_shows_text_as_text_and_stops_on_a_phone(browser):
    page, errors, urls = (
        browser.new_page(viewport={"width": 340, "height": 700}, has_touch=True),
        [],
        [],
    )
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", lambda request: urls.append(request.url))
    with open_private_graph() as graph:
        navigator, state, policy = (
            graph.add_node(FakeNavigator),
            LiveState(),
            AccessPolicy("127.0.0.1"),
        )
        StackFeed(graph.node, state, False, "Robot")
        commands = NavigatorCommands(graph.node, state)
        graph.cleanup.callback(commands.destroy_client)
        graph.wait_until(commands.is_navigator_ready)
        assert navigator.camera.get_subscription_count() == 0  # no page is open
        graph.session.spin_in_thread()
        with PageServer(state, commands, policy).serve_in_thread("127.0.0.1", 0) as port:
            page.goto(f"http://127.0.0.1:{port}/?token={policy.token}")
            expect(page.locator("#camera")).to_have_js_property("naturalWidth", 640)
            expect(page.locator("#warnings")).to_have_text(f"navigator: {MARKUP}")

            page.fill("#question-input", MARKUP)
            page.tap("#ask")
            expect(
                page.locator("#question, #answer dd, #message, #evidence figcaption")
            ).to_have_text([MARKUP] * 4)
            expect(page.locator(".box, .map-view circle.target")).to_have_count(2)
            expect(page.locator("#objects b")).to_have_text(["red sofa", f"red {MARKUP}"])
            expect(page.locator("em")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= 340

            page.fill("#object-filter", "OFFICE red")
            page.tap("#objects .go")
            expect(page.locator("#answer dd")).to_have_text("go to the red sofa in the office")

            page.fill("#question-input", LONG_QUESTION)
            page.tap("#ask")
            expect(page.locator("#progress")).to_have_text("Working")
            page.evaluate("scrollTo(0, document.body.scrollHeight)")
            expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
            page.tap("#stop")
            expect(page.locator("#progress")).to_have_text(f"No answer (cancelled). {MARKUP}")
            expect(page.locator("#notice")).to_have_text("Stopped.")
            assert errors == []
        expect(page.locator("#connection")).to_contain_text("Not connected")
        page.tap("#stop")
        expect(page.locator("#notice")).to_contain_text("NOT confirmed")
    page.close()
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in urls)


def test_command_starts_a_simulation_and_cancels_its_question_on_sigterm(eqa, monkeypatch):
    replies, results = [], []

    def ask_then_terminate(url):
        try:
            body = json.dumps({"question": QUESTION}).encode()
            with urllib.request.urlopen(url.replace("/?", "/ask?"), body) as response:
                replies.append(response.status)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    def start_client(result, *_):
        threading.Thread(target=ask_then_terminate, args=[result["url"]]).start()

    show_result = NavigatorCommands._on_result
    monkeypatch.setattr(
        NavigatorCommands,
        "_on_result",
        lambda *arguments: (results.append(arguments[-1]), show_result(*arguments)),
    )
    monkeypatch.setattr("eqa_lab.commands.options.print_result", start_client)
    status, _, stderr = eqa("web", "--house", HOUSE, "--navigator", "forward", "--port", 0)
    assert status == 0, stderr
    assert replies == [200]
    assert [result.outcome for result in results] == ["cancelled"]
