"""A client of the Ask action that shows progress and cancels on Ctrl-C."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import rclpy
from rclpy.action import ActionClient
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.validate_namespace import validate_namespace
from tqdm import tqdm

from eqa_core import EqaError
from eqa_core.motion import Action
from eqa_core.question import parse_request
from eqa_core.ros.answers import from_answer_message
from eqa_core.ros.isolation import use_environment
from eqa_core.ros.simulation_registry import select_simulation
from eqa_interfaces.action import Ask
from eqa_lab.ros.replies import Reply

CONNECT_TIMEOUT_SECONDS = 15.0
CANCEL_TIMEOUT_SECONDS = 5.0
SERVER_DISCOVERY_SECONDS = 1.0  # for a second navigator, after the first is found
MAX_GOAL_ATTEMPTS = 3
SPIN_TIMEOUT_SECONDS = 0.05
FEEDBACK_QUEUE_SIZE = 100
BUSY_MESSAGE = "The navigator is working on another question."


class RosSession:
    """A separate rclpy context whose nodes all run in the calling thread."""

    def __init__(self, arguments: Sequence[str], cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._client: ActionClient | None = None
        self._context = rclpy.Context()
        self._context.init(["--ros-args", "--disable-external-lib-logs", *arguments])
        cleanup.callback(self._context.shutdown)
        self._executor = SingleThreadedExecutor(context=self._context)
        cleanup.callback(self._executor.shutdown)

    def add_node(self, node_factory: Callable[..., Node], *arguments: Any, **options: Any) -> Node:
        """Return a new node in this context. It is destroyed on cleanup."""
        node = node_factory(*arguments, context=self._context, **options)
        self._cleanup.callback(node.destroy_node)
        self._executor.add_node(node)
        return node

    def spin_until(
        self, condition: Callable[[], object], timeout_seconds: float = float("inf")
    ) -> None:
        """Run callbacks until `condition()` is true or the timeout expires."""
        deadline = time.monotonic() + timeout_seconds
        while not condition() and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=SPIN_TIMEOUT_SECONDS)

    def spin_in_thread(self) -> Future[None]:
        """Run callbacks in another thread until cleanup. The future holds a callback's error."""
        pool, finished = self._cleanup.enter_context(ThreadPoolExecutor(1)), threading.Event()
        self._cleanup.callback(finished.set)
        return pool.submit(self.spin_until, finished.is_set)

    def connect(self, timeout_seconds: float) -> ActionClient:
        """Return the eqa/ask client once its server is ready. Raise EqaError on timeout."""
        if self._client is None:
            node = self.add_node(Node, f"eqa_ask_{os.getpid()}", start_parameter_services=False)
            feedback_qos = QoSProfile(depth=FEEDBACK_QUEUE_SIZE)
            self._client = ActionClient(node, Ask, "eqa/ask", feedback_sub_qos_profile=feedback_qos)
            self._cleanup.callback(self._client.destroy)
            self._client_node = node
            self._action_name = f"{node.get_namespace().rstrip('/')}/eqa/ask"
        self.spin_until(self._client.server_is_ready, timeout_seconds)
        if not self._client.server_is_ready():
            raise EqaError(
                f"No navigator offers {self._action_name} "
                f"in domain {self._context.get_domain_id()}. "
                "Start one with `ros2 launch pemr_nav eqa.launch.py`, or check --namespace and "
                "ROS_DOMAIN_ID."
            )
        return self._client

    def check_single_server(self) -> None:
        """Raise EqaError if several navigators offer eqa/ask, since each would take the goal."""
        self.connect(CONNECT_TIMEOUT_SECONDS)
        self.spin_until(lambda: False, SERVER_DISCOVERY_SECONDS)
        check_server_count(self._client_node)

    def ask(self, question: str, max_actions: int = 0) -> Reply:
        """Return the reply. Raise EqaError unless the outcome is `answered` or `not_found`."""
        client = self.connect(CONNECT_TIMEOUT_SECONDS)
        result = self._wait_for_result(client, Ask.Goal(question=question, max_actions=max_actions))
        if result.outcome not in (Ask.Result.ANSWERED, Ask.Result.NOT_FOUND):
            raise EqaError(f"No answer ({result.outcome}). {result.message}")
        return Reply(
            question, from_answer_message(result), [Action(value) for value in result.actions]
        )

    def _send_goal(self, client: ActionClient, request: Ask.Goal, on_feedback: Callable) -> Any:
        """Retry, because a server drops the goal of a client that it has not yet discovered."""
        futures = []
        for _ in range(MAX_GOAL_ATTEMPTS):
            futures.append(client.send_goal_async(request, on_feedback))
            self.spin_until(
                lambda: any(future.done() for future in futures),
                CONNECT_TIMEOUT_SECONDS / MAX_GOAL_ATTEMPTS,
            )
            if replies := [future.result() for future in futures if future.done()]:
                return replies[0]
        raise EqaError("The navigator did not acknowledge the goal. Check that it is running.")

    def _wait_for_result(self, client: ActionClient, request: Ask.Goal) -> Ask.Result:
        progress = tqdm(desc=request.question, unit=" actions", leave=False)
        with progress, _defer_interrupt() as interrupted:
            goal = self._send_goal(
                client, request, lambda message: progress.update(message.feedback.step - progress.n)
            )
            if not goal.accepted:
                raise EqaError(f"{BUSY_MESSAGE} Wait, or call eqa/stop.")
            result_future = goal.get_result_async()
            self.spin_until(
                lambda: result_future.done() or interrupted or not client.server_is_ready()
            )
            if interrupted:
                goal.cancel_goal_async()
            self.spin_until(result_future.done, CANCEL_TIMEOUT_SECONDS)
        if not result_future.done():
            raise EqaError("The navigator disconnected before it answered. Check its log.")
        return result_future.result().result


def check_server_count(node: Node) -> None:
    """Raise EqaError if `node` has discovered several servers of eqa/ask in its namespace."""
    action_name = node.resolve_topic_name("eqa/ask")
    if (server_count := node.count_publishers(f"{action_name}/_action/status")) > 1:
        raise EqaError(
            f"{server_count} navigators offer {action_name}, and one may drive a real "
            "robot. End one, or give each its own namespace."
        )


def parse_namespace(text: str) -> str:
    """Return `text` as an absolute ROS namespace. Raise EqaError if it is invalid."""
    namespace = "/" + text.strip("/")
    try:
        validate_namespace(namespace)
    except InvalidNamespaceException:
        raise EqaError(
            f"{namespace!r} is not a ROS namespace. Use letters, digits and underscores."
        ) from None
    return namespace


def connect_and_ask(question: str, namespace: str) -> Reply:
    """Return the reply of the stack in `namespace`, whose profile validates the question."""
    text, remap = parse_request(question, anything=True).text, f"__ns:={parse_namespace(namespace)}"
    with ExitStack() as cleanup:
        join_simulation(namespace, cleanup)
        session = RosSession(["-r", remap], cleanup)
        session.check_single_server()
        return session.ask(text)


def join_simulation(namespace: str, cleanup: ExitStack) -> bool:
    """Until cleanup, use the environment of eqa.launch.py's simulation in `namespace`, if any.

    A real robot is then unreachable, even while the simulation's navigator is still loading.
    Return whether there is one.
    """
    if record := select_simulation(parse_namespace(namespace) if namespace else None):
        print(f"Using the simulation of process {record.process_id}.", file=sys.stderr)
        cleanup.enter_context(use_environment(record.build_client_environment(os.environ)))
    return record is not None


@contextmanager
def _defer_interrupt() -> Iterator[list[int]]:
    """Defer Ctrl-C until the block ends. Raised inside rclpy, it would leave the goal active."""
    signals: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    try:
        yield signals
    finally:
        signal.signal(signal.SIGINT, previous)
        if signals:
            raise KeyboardInterrupt
