"""Measures frame-to-command latency and memory, with each node in a separate process."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from ament_index_python import get_package_prefix
from rclpy.parameter import Parameter

from eqa_core.motion import Action
from eqa_core.ros.isolation import (
    build_remap_arguments,
    generate_private_namespace,
    use_private_environment,
)
from eqa_interfaces.srv import ResetSim
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    report_duration,
)
from eqa_lab.ros.client import RosSession
from eqa_sim_bridge.ros.node import SimNode

NODE_PACKAGES = {"navigator": "pemr_nav", "answerer": "eqa_qa_node", "sim": "eqa_sim_bridge"}
IMAGE_SCALES = (1, 5)  # multiples of 128x96
MAX_ACTIONS_PER_HOUSE = 120
HOUSE_COUNT = 5
MEDIAN_BUDGET_SECONDS = 0.025
P99_BUDGET_SECONDS = 0.06
MEMORY_BUDGET_MEGABYTES = 350
STARTUP_TIMEOUT_SECONDS = 180


class TimedSimNode(SimNode):
    """Records the seconds from each frame's capture to the arrival of the next command."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.latencies: list[float] = []

    def _on_command(self, command_id: str, action: Action) -> None:
        if action != Action.STOP:
            self.latencies.append(time.perf_counter() - self.sensors.capture_time)
        super()._on_command(command_id, action)


def measure_ros_latency(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield median and 99th-percentile latency per image size, then each node's peak memory."""
    for scale in IMAGE_SCALES:
        with ExitStack() as cleanup:
            cleanup.enter_context(use_private_environment())
            remaps = [*build_remap_arguments(generate_private_namespace()), "--log-level", "error"]
            nodes = {
                name: start_node(name, remaps, config, cleanup)
                for name in NODE_PACKAGES
                if name != "sim"
            }
            # An idle simulator in another namespace, to measure its memory.
            nodes["sim"] = start_node(
                "sim", build_remap_arguments(generate_private_namespace()), config, cleanup
            )
            session, overrides = (
                RosSession(remaps, cleanup),
                [Parameter("picture_scale", value=scale)],
            )
            sim = session.add_node(TimedSimNode, parameter_overrides=overrides)
            session.connect(STARTUP_TIMEOUT_SECONDS)
            for seed in BENCHMARK_SEEDS[:HOUSE_COUNT]:
                request = ResetSim.Request(house=str(seed), start="anywhere")
                session.ask(
                    sim.reset_episode(request, ResetSim.Response()).question, MAX_ACTIONS_PER_HOUSE
                )
            name = f"ROS, a {128 * scale}x{96 * scale} frame to its command"
            yield report_duration(
                f"{name}, median", float(np.median(sim.latencies)), MEDIAN_BUDGET_SECONDS
            )
            yield report_duration(
                f"{name}, 99th percentile",
                float(np.percentile(sim.latencies, 99)),
                P99_BUDGET_SECONDS,
            )
            for node, process in nodes.items() if scale == IMAGE_SCALES[-1] else ():
                peak = read_peak_memory_megabytes(process.pid)
                yield BenchmarkResult(
                    f"memory of {node}", peak, "MB", budget=MEMORY_BUDGET_MEGABYTES
                )


def start_node(
    name: str, remaps: list[str], config: BenchmarkConfig, cleanup: ExitStack, **parameters: object
) -> subprocess.Popen[bytes]:
    """Run the executable `name` until cleanup."""
    package = NODE_PACKAGES.get(name, "pemr_nav")
    executable = Path(get_package_prefix(package), "lib", package, name)
    values = {"device": config.device, **({"weights": config.weights} if config.weights else {})}
    values |= parameters
    parameter_arguments = [
        argument for key, value in values.items() for argument in ("-p", f"{key}:={value}")
    ]
    command = [
        str(executable),
        "--ros-args",
        "--disable-external-lib-logs",
        *remaps,
        *parameter_arguments,
    ]
    process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    cleanup.callback(process.terminate)
    return process


def read_peak_memory_megabytes(pid: int) -> float:
    """Return the peak resident set size of process `pid`, in megabytes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
