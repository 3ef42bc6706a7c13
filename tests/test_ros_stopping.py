"""Signals, the watchdog, operators and simulated time stop or pace the base, over rclpy."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from ros_support import open_private_graph

# isort: split
from geometry_msgs.msg import Twist, Vector3
from rosgraph_msgs.msg import Clock

from eqa_core.drivable_area import CellState
from eqa_core.ros.clock import NodeClock
from eqa_core.ros.geometry import to_stamp_message
from pemr_nav.ros.base_node import BaseDriverNode
from pemr_nav.ros.node import NavigatorNode
from pemr_nav.ros.watchdog_node import WatchdogNode
from test_ros_navigator import FakeAnswerer
from test_ros_robot import (
    FOOTPRINT,
    FakeBase,
    ForwardNavigator,
    start_moving,
    start_robot,
    wait_for_warning,
)


@pytest.fixture
def graph(monkeypatch):
    with open_private_graph() as graph:
        graph.policy, graph.answerer = ForwardNavigator(), FakeAnswerer(graph.node)
        monkeypatch.setattr("pemr_nav.ros.node.load_navigator", lambda *_, **__: graph.policy)
        yield graph


def start_driver_process(graph):
    base, driver = FakeBase(graph.node), graph.start_node("base_driver", **FOOTPRINT)
    graph.add_node(NavigatorNode)
    graph.wait_until_healthy("base_driver")
    graph.wait_until(base.subscription.get_publisher_count)
    return base, driver


def test_ctrl_z_and_sighup_stop_base(graph):
    base, driver = start_driver_process(graph)
    goal = start_moving(graph, base)
    driver.send_signal(signal.SIGTSTP)
    assert "suspended" in graph.wait_for_result(goal).message
    graph.wait_until(lambda: os.waitpid(driver.pid, os.WUNTRACED | os.WNOHANG)[0])
    graph.wait_until(lambda: base.speed == 0)
    driver.send_signal(signal.SIGCONT)
    graph.wait_until_healthy("base_driver")
    start_moving(graph, base)
    driver.send_signal(signal.SIGHUP)
    graph.wait_until(lambda: base.speed == 0 and driver.poll() == 0)


def test_watchdog_stops_base_when_driver_is_killed(graph):
    base, driver = start_driver_process(graph)
    watchdog = graph.add_node(WatchdogNode)
    wait_for_warning(graph, watchdog, "")
    graph.spin_for(0.4)
    assert base.speeds == []
    start_moving(graph, base)
    graph.wait_until(lambda: watchdog.get_health().values["armed"])
    driver.kill()
    wait_for_warning(graph, watchdog, "went silent")
    graph.wait_until(lambda: base.speed == 0)


def test_watchdog_has_no_heavy_imports():
    code = "import sys, pemr_nav.ros.main, pemr_nav.ros.watchdog_node; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "cv2", "numba", "scipy"}.intersection(modules)


@pytest.mark.parametrize("speed", [0.0, -0.1])
def test_driver_yields_to_operator(graph, speed):
    base = start_robot(graph, driver={"scan_topic": ""})
    operator = graph.create_publisher(Twist, "cmd_vel")
    graph.wait_until(lambda: operator.get_subscription_count() == 2)
    goal = start_moving(graph, base)
    operator.publish(Twist(linear=Vector3(x=speed)))
    assert "Another node published on cmd_vel" in graph.wait_for_result(goal).message
    assert "Another node" in graph.driver.get_health().warning
    graph.wait_until(lambda: base.speed <= 0)


@pytest.mark.parametrize("topic", ["cmd_vel", "cmd_vel_joystick"])
def test_new_driver_leaves_other_controller_alone(graph, topic):
    base = FakeBase(graph.node)
    graph.node.create_publisher(Twist, topic, 1)
    base.speed = 0.2
    wait_for_warning(graph, graph.add_node(BaseDriverNode, **FOOTPRINT), "")
    graph.spin_for(1.2)
    assert base.speeds == []


def test_clock_follows_slow_simulation_and_ignores_jumps(graph):
    node = graph.add_node(WatchdogNode, use_sim_time=True)
    clock, publisher = NodeClock(node), graph.create_publisher(Clock, "/clock")

    def advance_to(nanoseconds):
        def has_arrived():
            publisher.publish(Clock(clock=to_stamp_message(nanoseconds)))
            return node.get_clock().now().nanoseconds == nanoseconds

        graph.wait_until(has_arrived)
        return clock.get_seconds()

    start = advance_to(10**10)
    time.sleep(0.1)
    assert advance_to(10**10 + 25 * 10**6) - start == pytest.approx(0.025)
    assert advance_to(10**9) - start == pytest.approx(0.025)


def test_navigator_receives_drivable_area_without_start_exclusions(graph, monkeypatch):
    areas, decide = [], graph.policy.decide

    def record_area(view, collided):
        areas.append(view.drivable_area)
        return decide(view, collided)

    monkeypatch.setattr(graph.policy, "decide", record_area)
    driver = {"start_clearance": 2.0, "start_exclusions": "-1.5,0.5 -1,0.5 -1,1 -1.5,1"}
    start_moving(graph, start_robot(graph, driver=driver))
    graph.wait_until(lambda: any(areas[1:]))
    area = next(filter(None, areas[1:]))
    points = area.origin.inverse_transform_points(np.array([[-1.2, 0.7], [-1.2, -0.7]]))
    columns, rows = (points / area.resolution).astype(int).T
    assert area.cells[rows, columns].tolist() == [CellState.UNOBSERVED, CellState.FREE]


def test_diagnostics_name_missing_start_clearance(graph):
    mount = {"camera_height": 1.0}
    base = start_robot(graph, driver=mount, warning=None)
    base.camera_height = 1.0
    wait_for_warning(graph, graph.driver, "set start_clearance:=")
    assert "start_clearance" in graph.ask_question().message
    assert not any(base.speeds)
