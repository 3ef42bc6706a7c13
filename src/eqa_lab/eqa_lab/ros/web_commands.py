"""Sends the live page's questions and stops to the navigator, and shows their results."""

import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.action import ActionClient
from rclpy.action.client import ClientGoalHandle
from rclpy.node import Node
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker

from eqa_core import EqaError
from eqa_core.image_decoding import read_rgb
from eqa_core.ros.answers import from_answer_message
from eqa_core.ros.node import LATCHED_QOS
from eqa_interfaces.action import Ask
from eqa_lab.ros.client import BUSY_MESSAGE, check_server_count
from eqa_lab.views.evidence import select_evidence_frames
from eqa_lab.views.map_data import serialize_targets
from eqa_lab.views.templates import render_template
from eqa_lab.web.live_state import LiveState

POLL_PERIOD_SECONDS = 0.5
CAPTION_DELAY_SECONDS = 2.0  # by which a question's caption may follow its result
NO_NAVIGATOR_MESSAGE = "No navigator is running."


@dataclass
class PageQuestion:
    text: str
    goal: ClientGoalHandle | None = None  # once it is accepted
    is_stopped: bool = False


class NavigatorCommands:
    """Implements RobotCommands. Other methods than those two run in the node's thread."""

    def __init__(self, node: Node, state: LiveState) -> None:
        self._node, self._state = node, state
        self._questions: list[PageQuestion] = []  # sent, and without a result
        self._last_text, self._last_result_time = "", 0.0
        self._ask_client = ActionClient(node, Ask, "eqa/ask")
        self._stop_client = node.create_client(Trigger, "eqa/stop")
        node.create_subscription(Marker, "eqa/caption", self._on_caption, LATCHED_QOS)
        node.create_timer(POLL_PERIOD_SECONDS, self._check_navigator)

    @property
    def has_question(self) -> bool:
        """Whether a question from the page is still without a result."""
        return bool(self._questions)

    def ask_question(self, text: str) -> Future[str]:
        return self._submit_command(partial(self._send_question, text))

    def stop_robot(self) -> Future[str]:
        return self._submit_command(self._send_stop)

    def is_navigator_ready(self) -> bool:
        return self._ask_client.server_is_ready()

    def cancel_questions(self) -> None:
        """Cancel the page's own goals, including one that is not yet accepted."""
        for question in self._questions:
            question.is_stopped = True
            if question.goal:
                question.goal.cancel_goal_async()

    def destroy_client(self) -> None:
        self._ask_client.destroy()

    def _submit_command(self, send: Callable[[Future[str]], None]) -> Future[str]:
        reply: Future[str] = Future()

        def run_command() -> None:
            try:
                send(reply)
            except EqaError as error:
                _complete_reply(reply, error)

        self._node.executor.create_task(run_command)
        return reply

    def _send_stop(self, reply: Future[str]) -> None:
        if not self._stop_client.service_is_ready():
            self.cancel_questions()
            raise EqaError(NO_NAVIGATOR_MESSAGE)
        response = self._stop_client.call_async(Trigger.Request())
        response.add_done_callback(lambda done: _complete_reply(reply, done.result().message))
        for question in self._questions:
            question.is_stopped = True  # the request may overtake a goal that was just sent

    def _send_question(self, text: str, reply: Future[str]) -> None:
        if not self.is_navigator_ready():
            raise EqaError(NO_NAVIGATOR_MESSAGE)
        check_server_count(self._node)
        question = PageQuestion(text)
        self._questions.append(question)
        response = self._ask_client.send_goal_async(
            Ask.Goal(question=text), partial(self._on_feedback, question)
        )
        response.add_done_callback(lambda done: self._on_response(question, done.result(), reply))

    def _on_response(
        self, question: PageQuestion, goal: ClientGoalHandle, reply: Future[str]
    ) -> None:
        if not goal.accepted:
            self._forget_question(question)
            _complete_reply(reply, EqaError(BUSY_MESSAGE))
            return
        question.goal = goal
        if question.is_stopped or reply.cancelled():  # the user was told that it was not asked
            goal.cancel_goal_async()
        self._show_question(question.text, "Working")
        goal.get_result_async().add_done_callback(
            lambda done: self._on_result(question, done.result().result)
        )
        _complete_reply(reply, "")

    def _on_feedback(self, question: PageQuestion, message: Any) -> None:
        if question in self._questions:
            self._state.set_value("progress", f"Working: action {message.feedback.step}")

    def _on_result(self, question: PageQuestion, result: Ask.Result) -> None:
        self._forget_question(question)
        self._last_text, self._last_result_time = question.text, time.monotonic()
        if not result.answer:
            self._show_question(question.text, f"No answer ({result.outcome}). {result.message}")
            return
        answer = from_answer_message(result)
        frames = select_evidence_frames(answer, list(map(read_rgb, result.frames)))
        action_count = len(result.actions)
        self._show_question(
            question.text,
            f"After {action_count} action{'' if action_count == 1 else 's'}",
            render_template("web/result.html", answer=answer, frames=frames),
            serialize_targets(answer),
        )

    def _on_caption(self, marker: Marker) -> None:
        """Show the question and answer of another client."""
        text, _, summary = marker.text.partition("\n")
        is_recent = time.monotonic() - self._last_result_time < CAPTION_DELAY_SECONDS
        is_own = any(question.text == text for question in self._questions)
        if not is_own and not (is_recent and text == self._last_text):
            self._show_question(text, f"Asked by another client: {summary or 'working'}")

    def _check_navigator(self) -> None:
        if self._questions and not self.is_navigator_ready():
            self._show_question(self._questions[-1].text, "No answer: the navigator has ended.")
            self._questions.clear()

    def _forget_question(self, question: PageQuestion) -> None:
        self._questions = [other for other in self._questions if other is not question]

    def _show_question(
        self, text: str, progress: str, result_html: str = "", targets: object = ()
    ) -> None:
        self._state.set_value(
            "question", {"text": text, "result_html": result_html, "targets": targets}
        )
        self._state.set_value("progress", progress)


def _complete_reply(reply: Future[str], outcome: str | EqaError) -> None:
    with suppress(InvalidStateError):  # the request has timed out
        if isinstance(outcome, EqaError):
            reply.set_exception(outcome)
        else:
            reply.set_result(outcome)
