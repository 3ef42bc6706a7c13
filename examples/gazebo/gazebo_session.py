"""Runs the robot's three nodes against Gazebo, in lockstep with /clock.

The nodes share one thread, and exchange every message through ROS. Simulated time advances only
when their callbacks have run, so computation and machine load add no simulated latency.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import rclpy
from bridge_node import GazeboBridgeNode
from gazebo_process import GazeboProcess
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.node import Node
from rclpy.qos import QoSProfile

from eqa_core import EqaError
from eqa_core.ros.isolation import TF_REMAPS, generate_private_namespace, use_private_environment
from eqa_interfaces.action import Ask
from eqa_qa_node.ros.node import AnswererNode
from pemr_nav.ros.base_node import BaseDriverNode
from pemr_nav.ros.node import NavigatorNode

DEFAULT_PARAMETERS = (
    "use_sim_time:=true",
    "profile:=sim",
    "device:=cpu",
    "robot_radius:=0.18",
    "robot_height:=1.1",
)
DISCOVERY_SECONDS = 2.0  # lets every node receive sensor data before the question
GOAL_TIMEOUT_SECONDS = 30.0
TIMEOUT_SECONDS_PER_ACTION = 5.0
BRAKING_SECONDS = 1.0  # a contact after the answer still counts
MAX_CALLBACKS_PER_SPIN = 30  # on a loaded machine, a wall-time timer can be due continuously
FEEDBACK_QUEUE_SIZE = 100


class GazeboSession:
    """Gazebo, the bridge and the nodes, in a private ROS domain. All seconds are simulated.

    `parameters` are NAME:=VALUE strings for every node, which override DEFAULT_PARAMETERS.
    """

    def __init__(self, world_file: Path, parameters: Sequence[str], cleanup: ExitStack) -> None:
        self._cleanup, namespace = cleanup, generate_private_namespace()
        self.gazebo = cleanup.enter_context(closing(GazeboProcess(world_file)))
        cleanup.enter_context(use_private_environment())
        arguments = ["--ros-args", "--disable-external-lib-logs", "--log-level", "warn"]
        for old, new in (("__ns", namespace), *TF_REMAPS):
            arguments += ["-r", f"{old}:={new}"]
        for parameter in (*DEFAULT_PARAMETERS, *parameters):
            arguments += ["-p", parameter]
        context = rclpy.Context()
        context.init(arguments)
        cleanup.callback(context.shutdown)
        self.bridge = GazeboBridgeNode(
            self.gazebo, context=context, namespace=namespace, use_global_arguments=False
        )
        bridge = self._create_executor(self.bridge)
        driver, navigator, answerer = (
            self._create_executor(node_type(context=context))
            for node_type in (BaseDriverNode, NavigatorNode, AnswererNode)
        )
        self._spin_order = driver, navigator, answerer, bridge
        feedback_qos = QoSProfile(depth=FEEDBACK_QUEUE_SIZE)
        self._client = ActionClient(
            self.bridge, Ask, "eqa/ask", feedback_sub_qos_profile=feedback_qos
        )
        cleanup.callback(self._client.destroy)
        self.feedback: list[tuple[int, Ask.Feedback]] = []  # with the latest frame's stamp in ns

    def ask_question(self, question: str, max_actions: int) -> Ask.Result:
        """Return the navigator's result, once the base has had time to brake."""
        self.simulate_until(lambda: False, DISCOVERY_SECONDS)
        self.simulate_until(self._client.server_is_ready, GOAL_TIMEOUT_SECONDS)
        goal = self._client.send_goal_async(
            Ask.Goal(question=question, max_actions=max_actions),
            lambda message: self.feedback.append((self.bridge.frame_stamp_ns, message.feedback)),
        )
        if not self.simulate_until(goal.done, GOAL_TIMEOUT_SECONDS):
            raise EqaError(f"eqa/ask did not acknowledge the goal in {GOAL_TIMEOUT_SECONDS:g} s.")
        response = goal.result().get_result_async()
        timeout_seconds = GOAL_TIMEOUT_SECONDS + max_actions * TIMEOUT_SECONDS_PER_ACTION
        if not self.simulate_until(response.done, timeout_seconds):
            message = f"No result within {timeout_seconds:g} simulated seconds."
            return Ask.Result(outcome=Ask.Result.TIMEOUT, message=message)
        self.simulate_until(lambda: False, BRAKING_SECONDS)
        return response.result().result

    def simulate_until(self, condition: Callable[[], bool], timeout_seconds: float) -> bool:
        """Return whether `condition()` became true within `timeout_seconds`."""
        deadline_ns = self.gazebo.time_ns + timeout_seconds * 1e9
        while not condition() and self.gazebo.time_ns < deadline_ns:
            self.bridge.advance_tick()
            for executor in self._spin_order:
                _run_ready_callbacks(executor)
        return condition()

    def _create_executor(self, node: Node) -> SingleThreadedExecutor:
        """One executor per node, because the cost of a spin grows with its wait set."""
        self._cleanup.callback(node.destroy_node)
        executor = SingleThreadedExecutor(context=node.context)
        self._cleanup.callback(executor.shutdown)
        executor.add_node(node)
        return executor


def _run_ready_callbacks(executor: SingleThreadedExecutor) -> None:
    with suppress(TimeoutException):
        for _ in range(MAX_CALLBACKS_PER_SPIN):
            handler, _, _ = executor.wait_for_ready_callbacks(timeout_sec=0)
            handler()
            if error := handler.exception():
                raise error
