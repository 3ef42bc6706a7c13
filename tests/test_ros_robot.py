"""The real-robot stack over rclpy: navigator, base driver and a fault-injecting base."""

import math
import os
import signal
import time
from functools import partial

import cv2
import numpy as np
import pytest

from ros_support import (
    HOUSE,
    PRIVATE_TOPIC_REMAPS,
    QUESTION,
    TIMEOUT_SECONDS,
    interrupt_process,
    open_private_graph,
)

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from eqa_core.camera import Camera
from eqa_core.camera_model import BASE_FRAME, OPTICAL_FRAME
from eqa_core.labels import CLASS_INDEX
from eqa_core.motion import Action, Pose
from eqa_core.results import Decision, Navigator, PerceptionMasks
from eqa_core.robot import RobotConfig
from eqa_core.ros.cameras import LATEST_BEST_EFFORT_QOS
from eqa_core.ros.geometry import (
    build_camera_info,
    build_camera_transforms,
    to_pose_message,
    to_stamp_message,
)
from eqa_core.ros.images import to_depth_message, to_rgb_message
from eqa_core.ros.node import LATCHED_QOS
from eqa_lab.ros.inspection import inspect_graph
from eqa_qa_node.ros.node import AnswererNode
from eqa_sim_bridge.ros.node import SimNode
from pemr_nav.ros.base_node import BaseDriverNode
from pemr_nav.ros.node import NavigatorNode
from test_ros_navigator import FakeAnswerer

COLOR_CAMERA, DEPTH_CAMERA = Camera(64, 36, 0.8, 0.25), Camera(40, 30, 1.0, 0.25)
FRAME_PERIOD_SECONDS = 1 / 30
FOOTPRINT = {"robot_radius": 0.18}
COMPRESSED_DEPTH_TOPIC = "camera/depth/image_raw/compressedDepth"


class ForwardNavigator(Navigator):
    """Always moves forward, and predicts free floor everywhere."""

    def on_decide(self):
        pass

    def reset(self, question, camera_height):
        self.height, self.received = camera_height, []

    def decide(self, view, collided):
        self.received.append((int(view.rgb[48, 64, 0]), collided))
        self.on_decide()
        return Decision(Action.FORWARD)

    def get_masks(self):
        floor = np.full((96, 128), CLASS_INDEX["floor"], np.uint8)
        return PerceptionMasks(
            np.zeros((96, 128), np.float32), floor, np.ones((24, 32), np.float32)
        )


class FakeBase:
    """Keeps its last velocity. Pixel values count frames, and image stamps are 5 s off.

    It integrates motion per timer tick, so CPU load slows it as much as the other nodes.
    """

    def __init__(
        self, node, twist_type=Twist, mounted=True, wall_x=9.0, disabled_topics=(), clock_offset=5
    ):
        self.x = self.speed = 0.0
        self.camera_height = DEPTH_CAMERA.mount_height
        self.wall_x, self.count, self.speeds, self.clock_offset = wall_x, 0, [], clock_offset
        self.disabled_topics, self.frozen, self.corrupt_pose = (
            {"scan", *disabled_topics},
            False,
            lambda pose: None,
        )
        self.dropped_command_count, self.depth_format = 0, "16UC1; compressedDepth png"
        self.topics = {
            "odom": node.create_publisher(Odometry, "odom", 10),
            "color": node.create_publisher(Image, "camera/image_raw", LATEST_BEST_EFFORT_QOS),
            "jpeg": node.create_publisher(CompressedImage, "camera/image_raw/compressed", 1),
            "info": node.create_publisher(CameraInfo, "camera/camera_info", 1),
            "depth": node.create_publisher(Image, "camera/depth/image_raw", 1),
            "png": node.create_publisher(CompressedImage, COMPRESSED_DEPTH_TOPIC, 1),
            "scan": node.create_publisher(LaserScan, "scan", 1),
            "depth info": node.create_publisher(CameraInfo, "camera/depth/camera_info", 1),
        }
        if mounted:
            transforms = TFMessage(
                transforms=build_camera_transforms(COLOR_CAMERA, to_stamp_message(0))
            )
            node.create_publisher(TFMessage, "/tf_static", LATCHED_QOS).publish(transforms)
        self.subscription = node.create_subscription(twist_type, "cmd_vel", self.on_velocity, 10)
        node.create_timer(FRAME_PERIOD_SECONDS, self.publish)

    def on_velocity(self, message):
        self.speeds.append(getattr(message, "twist", message).linear.x)
        if len(self.speeds) > self.dropped_command_count:
            self.speed = self.speeds[-1]

    def publish(self):
        self.x += self.speed * FRAME_PERIOD_SECONDS
        self.count += not self.frozen
        odometry = Odometry(header=Header(stamp=to_stamp_message(time.time_ns())))
        odometry.pose.pose = to_pose_message(Pose(self.x, 0, 0))
        self.corrupt_pose(odometry.pose.pose)
        stamp = to_stamp_message(time.time_ns() + self.clock_offset * 10**9)
        header = Header(stamp=stamp, frame_id=OPTICAL_FRAME)
        rgb = np.full((COLOR_CAMERA.height, COLOR_CAMERA.width, 3), self.count % 256, np.uint8)
        depth = np.minimum(
            self.camera_height / (-DEPTH_CAMERA.compute_rays()[..., 2]).clip(min=1e-6),
            self.wall_x - self.x,
        )
        jpeg = cv2.imencode(".jpg", rgb)[1].tobytes()
        png = bytes(12) + cv2.imencode(".png", (1000 * depth).astype(np.uint16))[1].tobytes()
        scan = LaserScan(angle_min=-0.1, angle_increment=0.1, ranges=[self.wall_x - self.x] * 3)
        scan.header = Header(stamp=stamp, frame_id=BASE_FRAME)
        messages = {
            "odom": odometry,
            "info": build_camera_info(COLOR_CAMERA, header),
            "depth info": build_camera_info(DEPTH_CAMERA, header),
            "color": to_rgb_message(rgb, header),
            "jpeg": CompressedImage(header=header, format="jpeg", data=jpeg),
            "depth": to_depth_message(depth, header),
            "png": CompressedImage(header=header, format=self.depth_format, data=png),
            "scan": scan,
        }
        for name in messages.keys() - self.disabled_topics:
            self.topics[name].publish(messages[name])


@pytest.fixture
def graph(monkeypatch):
    with open_private_graph() as graph:
        graph.policy, graph.answerer = ForwardNavigator(), FakeAnswerer(graph.node)
        monkeypatch.setattr("pemr_nav.ros.node.load_navigator", lambda *_, **__: graph.policy)
        yield graph


def start_robot(graph, base=(), driver=(), warning="", **navigator):
    """Return the base once the driver reports `warning` ("" for OK); None does not wait."""
    base = FakeBase(graph.node, **dict(base))
    graph.driver = graph.add_node(BaseDriverNode, **FOOTPRINT | dict(driver))
    graph.navigator = graph.add_node(NavigatorNode, **{"step_timeout": TIMEOUT_SECONDS} | navigator)
    if warning is not None:
        wait_for_warning(graph, graph.driver, warning)
    return base


def wait_for_warning(graph, node, warning):
    graph.wait_until(
        lambda: warning in node.get_health().warning if warning else not node.get_health().warning
    )


def shorten_input_timeout(monkeypatch):
    monkeypatch.setattr("pemr_nav.base.driver.INPUT_TIMEOUT_SECONDS", 0.5)


def wait_until_cmd_vel_idle(graph, base):
    def is_idle():
        base.speeds.clear()
        graph.spin_for(0.3)
        return not base.speeds

    graph.wait_until(is_idle)


def start_moving(graph, base):
    goal = graph.send_goal()
    graph.wait_until(lambda: base.speed > 0)
    return goal


@pytest.mark.parametrize(
    ("twist_type", "topic"),
    [(Twist, "camera/image_raw"), (TwistStamped, "camera/image_raw/compressed")],
)
def test_driver_publishes_either_twist_type_only_during_question(graph, twist_type, topic):
    base = start_robot(graph, {"twist_type": twist_type}, image_topic=topic)
    graph.spin_for(0.2)
    assert base.speeds == []
    assert graph.ask_question(max_actions=2).outcome == "answered"
    wait_until_cmd_vel_idle(graph, base)
    assert (graph.policy.height, base.speed) == (0.25, 0)
    assert 0.38 < base.x < 0.52


@pytest.mark.parametrize(
    ("twist_type", "correct_value"), [(TwistStamped, "true"), (Twist, "false")]
)
def test_wrong_twist_type_is_reported_with_remedy(graph, monkeypatch, twist_type, correct_value):
    remedy = f"Set enable_stamped_cmd_vel to {correct_value}"
    start_robot(
        graph, {"twist_type": twist_type}, {"enable_stamped_cmd_vel": twist_type is Twist}, remedy
    )
    shorten_input_timeout(monkeypatch)
    assert remedy in graph.ask_question().message


@pytest.mark.parametrize("depth_topic", ["camera/depth/image_raw", COMPRESSED_DEPTH_TOPIC, ""])
def test_driver_rejects_step_towards_near_wall(graph, depth_topic):
    base = start_robot(graph, {"wall_x": 0.2}, {"depth_topic": depth_topic}, warning=None)
    if not depth_topic:
        base.disabled_topics.remove("scan")
        graph.spin_for(0.2)
    wait_for_warning(graph, graph.driver, "")
    graph.ask_question(max_actions=3)
    assert [collided for _, collided in graph.policy.received] == [False, True, True]
    assert not any(base.speeds)


def test_malformed_depth_is_dropped_with_diagnostic(graph):
    base = start_robot(graph, driver={"depth_topic": COMPRESSED_DEPTH_TOPIC})
    valid_format, base.depth_format = base.depth_format, "16UC1; jpeg compressed"
    wait_for_warning(graph, graph.driver, "Dropped a frame")
    base.depth_format = valid_format
    wait_for_warning(graph, graph.driver, "")


def test_missing_depth_limits_speed_with_diagnostic(graph):
    reports = graph.record_messages(DiagnosticArray, "/diagnostics")
    base = start_robot(graph, {"disabled_topics": {"depth"}}, warning="predicted floor only")
    assert graph.ask_question(max_actions=1).outcome == "answered"
    assert max(base.speeds) == pytest.approx(0.1)
    graph.wait_until(
        lambda: any("predicted floor only" in report.status[0].message for report in reports)
    )


@pytest.mark.parametrize(
    ("base_options", "parameter"),
    [
        ({"mounted": False}, "camera_height"),
        ({"disabled_topics": {"info", "depth info"}}, "camera_fov"),
    ],
)
def test_missing_extrinsics_or_intrinsics_prevent_motion(graph, base_options, parameter):
    base = start_robot(graph, base_options, warning=parameter, ready_timeout=0.2)
    wait_for_warning(graph, graph.navigator, parameter)
    assert parameter in graph.ask_question().message
    assert base.speeds == []


def test_parameters_replace_extrinsics_and_intrinsics(graph):
    parameters = {"camera_height": 0.25, "camera_fov": 1.3}
    base = start_robot(
        graph,
        {"mounted": False, "disabled_topics": {"info", "depth info"}},
        parameters,
        **parameters,
    )
    start_moving(graph, base)
    assert graph.policy.height == 0.25


@pytest.mark.parametrize("fault", ["color", "odom", "cancel", "shutdown"])
def test_input_timeout_or_cancellation_stops_base(graph, monkeypatch, fault):
    base = start_robot(graph)
    goal = start_moving(graph, base)
    shorten_input_timeout(monkeypatch)
    if fault == "cancel":
        goal.cancel_goal_async()
    elif fault == "shutdown":
        graph.navigator.prepare_shutdown()
    base.disabled_topics.add(fault)
    assert graph.wait_for_result(goal).outcome == ("fault" if fault in base.topics else "cancelled")
    graph.wait_until(lambda: base.speed == 0)
    assert base.x < 0.2


@pytest.mark.parametrize(
    ("corrupt_pose", "cause"),
    [
        (lambda pose: setattr(pose.position, "y", 5.0), "jumped 5.0 m"),
        (lambda pose: setattr(pose.position, "x", math.nan), "NaN"),
        (lambda pose: setattr(pose.orientation, "w", 0.0), "zero quaternion"),
    ],
)
def test_invalid_odometry_stops_base_and_ends_episode(graph, corrupt_pose, cause):
    base = start_robot(graph)
    goal = start_moving(graph, base)
    base.corrupt_pose = corrupt_pose
    assert cause in graph.wait_for_result(goal).message
    graph.wait_until(lambda: base.speed == 0)


def test_footprint_parameters_reach_navigator_and_collision_monitor(graph, monkeypatch):
    robot_configs = []

    def load_navigator(*arguments, **_options):
        robot_configs.append(arguments[-1])
        return graph.policy

    monkeypatch.setattr("pemr_nav.ros.node.load_navigator", load_navigator)
    footprint = {"robot_radius": 0.5, "robot_height": 0.4}
    base = start_robot(graph, {"wall_x": 0.7}, footprint, **footprint)
    graph.ask_question(max_actions=2)
    assert robot_configs == [RobotConfig(radius=0.5, height=0.4)]
    assert [collided for _, collided in graph.policy.received] == [False, True]
    assert not any(base.speeds)


def test_frozen_camera_ends_episode(graph):
    start_robot(graph).frozen = True
    assert "frozen" in graph.ask_question().message


def test_slow_navigator_receives_latest_frame(graph):
    base, lags = start_robot(graph), []

    def on_decide():
        lags.append((base.count - graph.policy.received[-1][0]) % 256)
        for _ in range(15):  # a real camera does not wait for the model
            time.sleep(FRAME_PERIOD_SECONDS)
            base.publish()

    base.wall_x, graph.policy.on_decide = (
        0.2,
        on_decide,
    )  # a rejected step leaves no time to catch up
    graph.spin_for(0.2)
    graph.ask_question(max_actions=3)
    assert (len(lags), max(lags) < 6) == (3, True)


def test_clock_jumps_and_old_stamps_do_not_affect_motion(graph, capfd):
    base = start_robot(graph, {"clock_offset": -(10**8)}, {"use_sim_time": True}, use_sim_time=True)
    clock, goal = graph.create_publisher(Clock, "/clock"), start_moving(graph, base)

    def has_clock_reached(seconds):
        clock.publish(Clock(clock=to_stamp_message(seconds * 10**9)))
        nodes = graph.driver, graph.navigator
        return all(node.get_clock().now().nanoseconds == seconds * 10**9 for node in nodes)

    for seconds in (100, 101, 5):
        graph.wait_until(partial(has_clock_reached, seconds))
    graph.wait_until(lambda: base.x > 0.3)
    goal.cancel_goal_async()
    assert graph.wait_for_result(goal).outcome == "cancelled"
    assert capfd.readouterr().err.count("[WARN]") < 4


def test_namespaces_isolate_two_robots(graph):
    node_options = {"namespace": f"{graph.namespace}_other", "use_global_arguments": False}
    node_options["cli_args"] = ["--ros-args", *PRIVATE_TOPIC_REMAPS]
    other_base = FakeBase(graph.session.add_node(Node, "other", **node_options))
    wait_for_warning(
        graph,
        graph.session.add_node(
            BaseDriverNode,
            parameter_overrides=[Parameter("robot_radius", value=0.18)],
            **node_options,
        ),
        "",
    )
    base = start_robot(graph)
    graph.ask_question(max_actions=1)
    assert (any(base.speeds), other_base.speeds) == (True, [])


def test_base_stops_when_navigator_is_killed(graph, untrained_weights):
    base = FakeBase(graph.node)
    graph.add_node(BaseDriverNode, **FOOTPRINT)
    navigator = graph.start_node(
        "navigator",
        navigator="forward",
        weights=untrained_weights,
        first_question="where is the tv",
    )
    graph.wait_until(lambda: base.speed > 0)
    os.killpg(navigator.pid, signal.SIGKILL)
    graph.wait_until(lambda: base.speed == 0)
    assert base.x < 0.2


@pytest.mark.parametrize("killed", [True, False])
def test_base_stops_when_driver_exits_during_step(graph, killed):
    base, driver = FakeBase(graph.node), graph.start_node("base_driver", **FOOTPRINT)
    graph.add_node(NavigatorNode)
    graph.wait_until_healthy("base_driver")
    graph.wait_until(base.subscription.get_publisher_count)
    goal = start_moving(graph, base)
    if killed:
        os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()
        # A new subscription has no queued messages from the old driver.
        graph.node.destroy_subscription(base.subscription)
        graph.node.create_subscription(Twist, "cmd_vel", base.on_velocity, 10)
        base.speeds.clear()
        graph.start_node("base_driver", **FOOTPRINT)
        assert graph.wait_until(lambda: base.speeds)[0] == 0
    else:
        assert interrupt_process(driver)[0] == 0
    assert graph.wait_for_result(goal).outcome in ("fault", "timeout")
    graph.wait_until(lambda: base.speed == 0)


def test_new_driver_stops_runaway_base(graph):
    base = FakeBase(graph.node)
    base.speed, base.dropped_command_count = 0.2, 20  # as before it discovers the driver
    graph.add_node(BaseDriverNode, **FOOTPRINT)
    graph.wait_until(lambda: base.speed == 0)
    wait_until_cmd_vel_idle(graph, base)


def test_doctor_reports_missing_topics_and_wrong_types(graph, monkeypatch):
    base = FakeBase(graph.node, TwistStamped)
    graph.node.create_publisher(String, "laser", 1)
    graph.start_node(
        "base_driver",
        robot_radius=0.18,
        odom_topic="wheels",
        scan_topic="laser",
        enable_stamped_cmd_vel=False,
    )
    graph.wait_until(base.topics["depth"].get_subscription_count)
    expected = {
        "node navigator": "not running",
        "node base_driver": "enable_stamped_cmd_vel to true",
        f"{graph.namespace}/wheels": f"odom_topic (Odometry is on: {graph.namespace}/odom)",
        f"{graph.namespace}/laser": "carries std_msgs/msg/String",
        f"{graph.namespace}/camera/depth/image_raw": "None",
    }
    for seconds in (1.5, 5, 15, 45):  # discovery slows down under CPU load
        monkeypatch.setattr("eqa_lab.ros.inspection.DISCOVERY_SECONDS", seconds)
        faults = inspect_graph(graph.namespace)
        if all(text in str(faults.get(name, "")) for name, text in expected.items()):
            return
    pytest.fail(str(faults))


def test_robot_stack_answers_in_continuous_simulator():
    with open_private_graph() as graph:
        sim = graph.add_node(SimNode, house=HOUSE, question=QUESTION, start="10", continuous=True)
        graph.add_node(NavigatorNode, step_timeout=TIMEOUT_SECONDS)
        graph.add_node(AnswererNode)
        wait_for_warning(graph, graph.add_node(BaseDriverNode, start_clearance=2.1), "")
        result = graph.ask_question(max_actions=12)
        assert result.outcome in ("answered", "not_found"), result.message
        assert sim.drive.pose != sim.drive.odometry != sim.episode.start
        assert sim.drive.contacts == 0
