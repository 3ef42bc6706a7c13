"""Helpers for the ROS tests. Importing this skips a test module if ROS is not installed."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pytest

pytest.importorskip("eqa_interfaces.action", reason="run `make setup` and `. ./env.sh`")

from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile

from eqa_core.ros.isolation import generate_private_namespace, use_private_environment
from eqa_interfaces.action import Ask
from eqa_lab.ros.client import RosSession

TIMEOUT_SECONDS = 180  # reached only on failure; generous, for a loaded machine
PACKAGES = {
    "sim": "eqa_sim_bridge",
    "navigator": "pemr_nav",
    "answerer": "eqa_qa_node",
    "base_driver": "pemr_nav",
    "watchdog": "pemr_nav",
    "nav2_watchdog": "pemr_nav",
}
HOUSE = "2000003"
QUESTION = "what room is the refrigerator located in?"
# Another test run may have selected the same domain.
PRIVATE_TOPIC_REMAPS = [
    word for name in ("tf", "tf_static", "clock") for word in ("-r", f"/{name}:={name}")
]
SPIN_PERIOD_SECONDS = 0.02


class RosGraph:
    """A private namespace on a private domain, with one node that the test controls."""

    def __init__(self, cleanup):
        self.cleanup = cleanup
        self.namespace = generate_private_namespace()
        self.session = RosSession(["-r", f"__ns:={self.namespace}", *PRIVATE_TOPIC_REMAPS], cleanup)
        self.node = self.session.add_node(Node, "test")
        self.action_client = ActionClient(
            self.node, Ask, "eqa/ask", feedback_sub_qos_profile=QoSProfile(depth=100)
        )
        cleanup.callback(self.action_client.destroy)
        self.get_client = cache(self.node.create_client)

    def add_node(self, ros_type, **parameters):
        overrides = [Parameter(name, value=value) for name, value in parameters.items()]
        return self.session.add_node(ros_type, parameter_overrides=overrides)

    def start_node(self, name, *arguments, **parameters):
        """Run a node's installed executable. `arguments` replace the default remaps."""
        package = PACKAGES[name]
        command = [Path(get_package_prefix(package), "lib", package, name), "--ros-args"]
        command += ["--disable-external-lib-logs", "-r", f"__ns:={self.namespace}"]
        command += arguments or PRIVATE_TOPIC_REMAPS
        for key, value in parameters.items():
            command += ["-p", f"{key}:={value}"]
        return self.start_process(command)

    def start_process(self, command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(command, text=True, start_new_session=True, **pipes)
        self.cleanup.enter_context(process)
        self.cleanup.callback(terminate_process, process)
        return process

    def wait_until(self, condition):
        value = None

        def check_condition():
            nonlocal value
            return (value := condition())

        self.session.spin_until(check_condition, TIMEOUT_SECONDS)
        assert value, "timed out"
        return value

    def spin_for(self, seconds):
        """Spin for `seconds`, counted in timer callbacks, so that CPU load extends the duration."""
        ticks = []
        timer = self.node.create_timer(SPIN_PERIOD_SECONDS, lambda: ticks.append(None))
        self.wait_until(lambda: len(ticks) >= seconds / SPIN_PERIOD_SECONDS)
        timer.cancel()

    def wait_until_healthy(self, name):
        """Wait for an OK diagnostic, which implies that the node has discovered its peers."""
        reports, expected_name = (
            self.record_messages(DiagnosticArray, "/diagnostics"),
            f"{self.namespace}/{name}",
        )
        self.wait_until(
            lambda: any(
                (r.status[0].name, r.status[0].message) == (expected_name, "OK") for r in reports
            )
        )

    def wait_for_future(self, future):
        self.wait_until(future.done)
        return future.result()

    def record_messages(self, ros_type, topic, qos=100):
        messages = []
        self.node.create_subscription(ros_type, topic, messages.append, qos)
        return messages

    def create_publisher(self, ros_type, topic):
        publisher = self.node.create_publisher(ros_type, topic, 100)
        self.wait_until(publisher.get_subscription_count)
        return publisher

    def call_service(self, ros_type, service, **fields):
        """For another process, call `get_client` early: an undiscovered client gets no reply."""
        client = self.get_client(ros_type, service)
        self.wait_until(client.service_is_ready)
        return self.wait_for_future(client.call_async(ros_type.Request(**fields)))

    def send_goal(self, question=QUESTION, max_actions=0, on_feedback=None):
        self.wait_until(self.action_client.server_is_ready)
        goal = Ask.Goal(question=question, max_actions=max_actions)
        return self.wait_for_future(self.action_client.send_goal_async(goal, on_feedback))

    def wait_for_result(self, goal):
        return self.wait_for_future(goal.get_result_async()).result

    def ask_question(self, *arguments, **options):
        return self.wait_for_result(self.send_goal(*arguments, **options))


@contextmanager
def open_private_graph():
    with ExitStack() as cleanup:
        cleanup.enter_context(use_private_environment())
        yield RosGraph(cleanup)


def interrupt_process(process):
    """Send SIGINT as a terminal does. Return the exit status, stdout and stderr."""
    os.killpg(process.pid, signal.SIGINT)
    output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    return process.returncode, output, errors


def terminate_process(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
