"""The navigator's sensor matching, with a robot whose frames and clocks are not the defaults."""

import numpy as np
import pytest

from ros_support import open_private_graph

# isort: split
from nav_msgs.msg import OccupancyGrid, Odometry
from sensor_msgs.msg import CameraInfo, Image, LaserScan
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from eqa_core.camera import Camera
from eqa_core.camera_model import OPTICAL_FRAME
from eqa_core.motion import Action, Pose
from eqa_core.results import Decision, Navigator
from eqa_core.ros.geometry import (
    build_body_transform,
    build_camera_info,
    build_camera_transforms,
    to_pose_message,
    to_stamp_message,
)
from eqa_core.ros.grids import to_grid_message
from eqa_core.ros.images import to_rgb_message
from eqa_core.ros.node import LATCHED_QOS
from eqa_interfaces.msg import MotionCommand, MotionResult
from eqa_interfaces.srv import AnswerFrames
from pemr_nav.ros.node import NavigatorNode

ODOMETRY_OFFSET_NS = 2 * 10**9
YAW_RATE = 0.4  # radians per second


class RecordingNavigator(Navigator):
    def reset(self, question, camera_height):
        self.views = []

    def decide(self, view, collided):
        self.views.append(view)
        return Decision(Action.LEFT)

    def get_diagnostics(self):
        return {"map fault": "a test fault"}


class SpinningRobot:
    """It turns at the origin. All transforms are on /tf, and odometry is of a frame 0.4 m ahead."""

    def __init__(self, node):
        self.node, self.yaws = node, []
        self.start_ns = node.get_clock().now().nanoseconds
        self.publishers = {
            message_type: node.create_publisher(message_type, topic, 10)
            for message_type, topic in (
                (TFMessage, "/tf"),
                (CameraInfo, "camera/camera_info"),
                (Odometry, "odom"),
                (LaserScan, "scan"),
                (Image, "camera/image_raw"),
                (MotionResult, "eqa/command_result"),
            )
        }
        node.create_subscription(MotionCommand, "eqa/command", self.on_command, 10)
        node.create_service(AnswerFrames, "eqa/answer_frames", self.answer)
        node.create_timer(0.05, self.publish_sensors)

    def answer(self, *_):
        return AnswerFrames.Response(success=True, answer="kitchen", found=True)

    def on_command(self, command):
        self.publishers[MotionResult].publish(MotionResult(id=command.id, next_frame=True))

    def publish_sensors(self):
        now_ns = self.node.get_clock().now().nanoseconds
        pose, stamp = (
            Pose(0, 0, YAW_RATE * (now_ns - self.start_ns) / 1e9),
            to_stamp_message(now_ns),
        )
        self.yaws.append(pose.yaw)
        tracker = build_body_transform(Pose(0.4, 0, 0), stamp)
        tracker.header.frame_id, tracker.child_frame_id = "base_link", "tracker"
        odometry_header = Header(
            stamp=to_stamp_message(now_ns + ODOMETRY_OFFSET_NS), frame_id="odom"
        )
        odometry = Odometry(header=odometry_header, child_frame_id="tracker")
        odometry.pose.pose = to_pose_message(pose.compose(Pose(0.4, 0, 0)))
        header = Header(stamp=stamp, frame_id=OPTICAL_FRAME)
        scan_header = Header(stamp=stamp, frame_id="tracker")
        high, low = divmod(len(self.yaws) - 1, 256)
        for message in (
            TFMessage(
                transforms=[*build_camera_transforms(Camera(mount_height=0.7), stamp), tracker]
            ),
            build_camera_info(Camera(4, 3), header),
            odometry,
            LaserScan(header=scan_header, range_max=5.0, ranges=[1.0]),
            to_rgb_message(np.full((3, 4, 3), (high, low, 1)), header),
        ):
            self.publishers[type(message)].publish(message)


def test_views_have_the_base_pose_and_scan_of_their_stamp(monkeypatch):
    with open_private_graph() as graph:
        navigator, robot = RecordingNavigator(), SpinningRobot(graph.node)
        monkeypatch.setattr("pemr_nav.ros.node.load_navigator", lambda *_, **__: navigator)
        node = graph.add_node(NavigatorNode)
        graph.spin_for(1.0)
        assert graph.ask_question(max_actions=4).outcome == "answered"
        health = node.get_health()
    view = navigator.views[-1]
    high, low, _ = view.rgb[0, 0].tolist()
    expected = Pose(0, 0, robot.yaws[256 * high + low])
    assert expected.relative_pose_to(view.pose) == pytest.approx((0, 0, 0), abs=0.1)
    assert view.camera_height == pytest.approx(0.7)
    assert np.hypot(*view.scan.points[0, :2]) == pytest.approx(1.4, abs=0.01)
    assert health.values["odometry clock offset (s)"] == pytest.approx(2, abs=0.2)
    assert "a test fault" in health.warning


def test_views_have_the_latest_map_transform_and_the_latched_grid(monkeypatch):
    map_transforms, fusion = [Pose(1.0, 2.0, 0.5)], Pose(0.3, 0.0, 0.0)
    cells, origin = np.array([[0, 100, -1], [0, 0, 100]]), Pose(-1.0, -2.0, 0.25)

    def publish_transforms():
        """As AMCL does, a second ahead. Odometry on /tf is `fusion` away from the topic's."""
        now_ns = graph.node.get_clock().now().nanoseconds
        correction = build_body_transform(map_transforms[-1], to_stamp_message(now_ns + 10**9))
        correction.header.frame_id, correction.child_frame_id = "map", "odom"
        body = build_body_transform(fusion._replace(yaw=robot.yaws[-1]), to_stamp_message(now_ns))
        robot.publishers[TFMessage].publish(TFMessage(transforms=[correction, body]))

    with open_private_graph() as graph:
        navigator, robot = RecordingNavigator(), SpinningRobot(graph.node)
        grids = graph.node.create_publisher(OccupancyGrid, "map", LATCHED_QOS)
        grids.publish(message := to_grid_message(cells, 0.05, origin, Header(frame_id="map")))
        monkeypatch.setattr("pemr_nav.ros.node.load_navigator", lambda *_, **__: navigator)
        node = graph.add_node(NavigatorNode)
        graph.spin_for(0.5)
        graph.ask_question(max_actions=1)
        assert (navigator.views[-1].map_transform, navigator.views[-1].prior_map) == (None, None)

        graph.node.create_timer(0.05, publish_transforms)
        for transform in (map_transforms[0], Pose(-4.0, 0.5, -2.0)):
            map_transforms.append(transform)
            graph.spin_for(0.3)
            graph.ask_question(max_actions=1)
            view = navigator.views[-1]
            assert view.map_transform[:2] == pytest.approx(transform.compose(fusion)[:2], abs=0.01)
            assert view.map_transform.yaw == pytest.approx(transform.yaw, abs=0.3)
        assert view.prior_map.cells.tolist() == cells.tolist()
        assert view.prior_map.origin == pytest.approx(origin)

        message.info.width = 4
        grids.publish(message)
        error = graph.wait_until(lambda: node.get_health().values.get("map_topic rejected"))
    assert "6 values for 4x2 cells" in error
