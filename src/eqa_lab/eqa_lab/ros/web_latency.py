"""Measures the live page in Chromium, with the robot's nodes driving a simulated base."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
from geometry_msgs.msg import Twist
from rclpy.node import Node
from rclpy.parameter import Parameter

from eqa_core import EqaError
from eqa_core.motion import BODY_RADIUS_METRES
from eqa_core.ros.isolation import TF_REMAPS, generate_private_namespace, use_private_environment
from eqa_lab.bench.browser import launch_chromium
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    report_duration,
)
from eqa_lab.ros.client import RosSession
from eqa_lab.ros.latency import STARTUP_TIMEOUT_SECONDS, start_node
from eqa_sim_bridge.ros.node import SimNode
from pemr_nav.ros.launch_parameters import SIMULATED_START_CLEARANCE_METRES

if TYPE_CHECKING:
    from playwright.sync_api import Page

FRAME_BUDGET_SECONDS = 0.3
STOP_BUDGET_SECONDS = 0.5
TAP_COUNT = 10
VELOCITY_QUEUE_SIZE = 100
IMAGE_SCALE = 5  # 640x480
DRIVING_SECONDS = 1.0  # before each tap
MOTION_TIMEOUT_SECONDS = 20.0
STANDSTILL_SECONDS = 0.5  # without a nonzero velocity, to count as stopped
FOOTPRINT = {
    "robot_radius": BODY_RADIUS_METRES,
    "start_clearance": SIMULATED_START_CLEARANCE_METRES,
}
PHONE_OPTIONS: dict[str, Any] = {"viewport": {"width": 390, "height": 844}, "has_touch": True}
# Stamps and Date.now() read the same system clock. A frame counts as shown at the animation frame
# that follows its decoding.
RECORDER_SCRIPT = """() => {
  const camera = document.getElementById("camera");
  window.frameLatencies = [];
  camera.addEventListener("load", () => {
    const stamp = Number(camera.dataset.stamp);
    requestAnimationFrame(() => frameLatencies.push(Date.now() / 1000 - stamp));
  });
}"""


class VelocityRecorder(Node):
    """Records when cmd_vel last became zero."""

    def __init__(self, **options: Any) -> None:
        super().__init__("velocity_recorder", **options)
        self.is_moving, self.stop_time = False, 0.0
        self.create_subscription(Twist, "cmd_vel", self._on_velocity, VELOCITY_QUEUE_SIZE)

    def _on_velocity(self, message: Twist) -> None:
        is_moving = bool(message.linear.x or message.angular.z)
        if self.is_moving and not is_moving:
            self.stop_time = time.time()
        self.is_moving = is_moving


def measure_page_latency(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the times from a frame's capture to the screen, and from a tap to zero velocity."""
    with ExitStack() as cleanup:
        page = cleanup.enter_context(launch_chromium()).new_page(**PHONE_OPTIONS)
        cleanup.enter_context(use_private_environment())
        namespace = generate_private_namespace()
        question, recorder = _start_stack(namespace, config, cleanup)
        page.goto(_start_server(namespace, cleanup))
        page.wait_for_selector("#camera[data-stamp]", timeout=1000 * STARTUP_TIMEOUT_SECONDS)
        page.evaluate(RECORDER_SCRIPT)
        stop_latencies = [_measure_stop(page, question, recorder) for _ in range(TAP_COUNT)]
        frame_latencies = page.evaluate("frameLatencies")
    for name, seconds, budget in (
        ("a 640x480 frame to the screen, median", np.median(frame_latencies), FRAME_BUDGET_SECONDS),
        (
            "a 640x480 frame to the screen, 95th percentile",
            np.percentile(frame_latencies, 95),
            FRAME_BUDGET_SECONDS,
        ),
        ("a tap to zero velocity, median", np.median(stop_latencies), STOP_BUDGET_SECONDS),
        ("a tap to zero velocity, maximum", max(stop_latencies), STOP_BUDGET_SECONDS),
    ):
        yield report_duration(f"page, {name}", float(seconds), budget)


def _start_stack(
    namespace: str, config: BenchmarkConfig, cleanup: ExitStack
) -> tuple[str, VelocityRecorder]:
    """Return a question that the house can answer, and the recorder of the base's velocity."""
    rules = (("__ns", namespace), *TF_REMAPS)
    remaps = [word for old, new in rules for word in ("-r", f"{old}:={new}")]
    remaps += ["--log-level", "error"]
    session = RosSession(remaps, cleanup)
    values = {"house": str(BENCHMARK_SEEDS[0]), "start": "anywhere", "continuous": True}
    values |= {"picture_scale": IMAGE_SCALE}
    sim = session.add_node(
        SimNode,
        parameter_overrides=[Parameter(name, value=value) for name, value in values.items()],
    )
    for name in ("navigator", "answerer", "base_driver"):
        start_node(name, remaps, config, cleanup, **FOOTPRINT)
    session.spin_in_thread()
    # Rendering would delay the recorder's callbacks in the simulator's thread.
    recorder_session = RosSession(remaps, cleanup)
    recorder = recorder_session.add_node(VelocityRecorder)
    recorder_session.spin_in_thread()
    return sim.episode.user_question.text, recorder


def _start_server(namespace: str, cleanup: ExitStack) -> str:
    command = [
        sys.executable,
        "-m",
        "eqa_lab",
        "web",
        "--namespace",
        namespace,
        "--port=0",
        "--json",
    ]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    cleanup.enter_context(process)
    cleanup.callback(process.terminate)
    if not (process.stdout and (line := process.stdout.readline())):
        raise EqaError("`eqa web` ended before it printed an address. Run it to see why.")
    return json.loads(line)["url"]


def _measure_stop(page: "Page", question: str, recorder: VelocityRecorder) -> float:
    """Ask, let the robot drive, and return the seconds from a tap to its last zero velocity."""
    page.fill("#question-input", question)
    page.tap("#ask")
    box = page.locator("#stop").bounding_box()
    _wait_for_motion(page, recorder)
    time.sleep(DRIVING_SECONDS)
    _wait_for_motion(page, recorder)
    tap_time = time.time()
    if box:
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_selector("#progress:has-text('cancelled')")
    while recorder.is_moving or time.time() - recorder.stop_time < STANDSTILL_SECONDS:
        if time.time() - tap_time > MOTION_TIMEOUT_SECONDS:
            raise EqaError(f"The base still moves {MOTION_TIMEOUT_SECONDS:g} s after the tap.")
        time.sleep(STANDSTILL_SECONDS / 10)
    return max(recorder.stop_time - tap_time, 0.0)


def _wait_for_motion(page: "Page", recorder: VelocityRecorder) -> None:
    deadline = time.monotonic() + MOTION_TIMEOUT_SECONDS
    while not recorder.is_moving:
        if time.monotonic() > deadline:
            status = " ".join(page.locator("#status, #progress, #warnings").all_inner_texts())
            raise EqaError(f"The base did not move. The page shows: {status}")
        time.sleep(STANDSTILL_SECONDS / 50)
