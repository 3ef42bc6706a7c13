"""Misspelt, missing and malformed parameters, presets, and the rviz2 configuration."""

from pathlib import Path

import numpy as np
import pytest

from ros_support import HOUSE, TIMEOUT_SECONDS, open_private_graph

# isort: split
from geometry_msgs.msg import TransformStamped, Twist
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker

from eqa_core import EqaError
from eqa_core.image_decoding import read_rgb
from eqa_core.ros.node import LATCHED_QOS
from eqa_core.ros.parameter_files import read_command_line
from eqa_core.ros.parameter_names import NODE_PARAMETERS, RCLPY_PARAMETERS
from eqa_core.sensor_messages import CameraDecoder
from eqa_core.transform_tree import CameraSettings, TransformTree
from eqa_qa_node.ros.node import AnswererNode
from eqa_sim_bridge.ros.node import SimNode
from pemr_nav.ros.base_node import BaseDriverNode
from pemr_nav.ros.launch_parameters import (
    check_argument_names,
    check_robot_radius,
    declare_simulated_start_clearance,
    resolve_parameters,
)
from pemr_nav.ros.nav2_watchdog_node import Nav2WatchdogNode
from pemr_nav.ros.node import NavigatorNode
from pemr_nav.ros.rviz_config import build_robot_rviz_config
from pemr_nav.ros.watchdog_node import WatchdogNode

LAUNCH_DIRECTORY = Path(__file__).parents[1] / "launch"
ROBOT_NODES = ("navigator", "answerer", "base_driver", "watchdog")
NODE_TYPES = {
    "sim": SimNode,
    "navigator": NavigatorNode,
    "answerer": AnswererNode,
    "base_driver": BaseDriverNode,
    "watchdog": WatchdogNode,
    "nav2_watchdog": Nav2WatchdogNode,
}


def format_section(node, *assignments):
    return f"{node}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in assignments)


def resolve_text(tmp_path, text, presets=(), **overrides):
    path = tmp_path / "robot.yaml"
    path.write_text(text)
    return resolve_parameters(ROBOT_NODES, "/tb3", [*presets, path], overrides)


def test_parameter_table_matches_nodes_and_each_refuses_a_misspelling():
    with open_private_graph() as graph:
        for name, node_type in NODE_TYPES.items():
            with pytest.raises(EqaError, match=r"robot_raduis\. Did you mean robot_radius"):
                graph.add_node(node_type, robot_raduis=0.3)
            node = graph.add_node(node_type, house=HOUSE, navigator="still", robot_radius=0.2)
            declared = node.get_parameters_by_prefix("").keys() - RCLPY_PARAMETERS
            assert declared == NODE_PARAMETERS[name], f"update NODE_PARAMETERS[{name!r}]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/**:\n\tros__parameters:\n\t\tmax_speed: 0.1\n", "line 2: YAML does not allow tabs"),
        (format_section("/**", "max_speed:"), "line 3: max_speed has no value"),
        (format_section("/**"), "ros__parameters needs indented"),
        (format_section("/**", "max_speed: [0.1"), "line 4"),
        (format_section("/**", "max_speed: &a 0.1", "blind_speed: *a"), "aliases"),
        (format_section("/**", "maxSpeed: 0.1"), "maxSpeed. Did you mean max_speed?"),
        (format_section("/**", "limits:", "  max_speed: 0.1"), "limits.max_speed"),
        (format_section("/**/answerer", "max_speed: 0.1"), "of base_driver, not of answerer"),
        (format_section("/**/base_drivr", "max_speed: 0.1"), "Did you mean base_driver?"),
        (format_section("base_driver", "max_speed: 0.1"), "Write /**/base_driver"),
        (format_section("/tb4/base_driver", "max_speed: 0.1"), "no section for /tb3/navigator"),
        ("/**:\n  ros_parameters:\n    max_speed: 0.1\n", "two underscores"),
        ("max_speed: 0.1\n", "max_speed is outside ros__parameters"),
        (
            format_section("/**", "robot_radius: 0.2")
            + format_section("/**/base_driver", "robot_radius: 0.3"),
            "robot_radius to both 0.2 and 0.3",
        ),
    ],
)
def test_invalid_parameter_file_is_refused(tmp_path, text, cause):
    with pytest.raises(EqaError) as error:
        resolve_text(tmp_path, text)
    assert cause in str(error.value)
    assert "robot.yaml" in str(error.value)


def test_file_overrides_preset_and_shares_footprint(tmp_path):
    text = format_section("/tb3/base_driver", "robot_radius: 0.3", 'scan_topic: ""', "max_speed: 1")
    text += format_section("bt_navigator", "plugins: [a, b]")
    presets = [LAUNCH_DIRECTORY / "base_turtlebot3.yaml"]
    parameters = resolve_text(tmp_path, text, presets, max_speed="0.1")
    assert parameters["navigator"]["robot_radius"] == "0.3"
    assert parameters["base_driver"].items() >= {"max_speed": "0.1", "scan_topic": ""}.items()


@pytest.mark.parametrize("path", sorted(LAUNCH_DIRECTORY.glob("*_*.yaml")), ids=lambda p: p.stem)
def test_only_base_presets_supply_a_radius(path):
    parameters = resolve_parameters(ROBOT_NODES, "/", [LAUNCH_DIRECTORY / "robot.yaml", path], {})
    assert "start_clearance" not in parameters["base_driver"]
    if path.name.startswith("base_"):
        check_robot_radius(parameters)
    else:
        with pytest.raises(EqaError, match="robot_radius is not set"):
            check_robot_radius(parameters)


@pytest.mark.parametrize("overrides", [{}, {"robot_radius": "0.2"}])
def test_start_clearance_has_a_default_only_where_no_real_base_is_driven(overrides):
    parameters = resolve_parameters(ROBOT_NODES, "/", [], {"profile": "sim", **overrides})
    check_robot_radius(parameters)
    declare_simulated_start_clearance(parameters)
    assert ("start_clearance" in parameters["base_driver"]) == (not overrides)


def test_included_launch_file_ignores_only_unrelated_arguments():
    known = {"robot_radius", "camera", "rviz"}
    check_argument_names(["camera_x", "world", "rviz2"], known, is_included=True)
    with pytest.raises(EqaError, match="Did you mean robot_radius"):
        check_argument_names(["robot_raduis"], known, is_included=True)
    with pytest.raises(EqaError, match="Unknown launch argument world"):
        check_argument_names(["world"], known, is_included=False)


def test_empty_argument_is_valid_only_for_optional_topics():
    assert read_command_line(["-p", "scan_topic:="])[0] == ["-p", 'scan_topic:=""']
    with pytest.raises(EqaError, match="robot_radius has no value"):
        read_command_line(["-p", "robot_radius:="])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/**:\n\tros__parameters:\n", "tabs"),
        (format_section("/**", "cmd_vel_topic:"), "cmd_vel_topic has no value"),
        (format_section("/**", "cmdvel_topic: a"), "Did you mean cmd_vel_topic?"),
    ],
)
def test_executable_exits_with_status_2_and_one_message(tmp_path, text, cause):
    (path := tmp_path / "robot.yaml").write_text(text)
    with open_private_graph() as graph:
        process = graph.start_node("watchdog", "--params-file", path)
        (message,) = "".join(process.communicate(timeout=TIMEOUT_SECONDS)).splitlines()
    assert process.returncode == 2
    assert cause in message


def test_real_base_without_robot_radius_is_refused():
    with open_private_graph() as graph:
        velocities = graph.record_messages(Twist, "cmd_vel")
        graph.add_node(BaseDriverNode)
        with pytest.raises(EqaError, match="robot_radius is not set"):
            graph.wait_until(lambda: velocities)


def test_turtlebot3_preset_decodes_uncalibrated_frames_outside_the_tree():
    preset = LAUNCH_DIRECTORY / "camera_turtlebot3.yaml"
    values = resolve_parameters(["navigator"], "/", [preset], {})["navigator"]
    topic = values.pop("image_topic")
    settings = CameraSettings(**{name: float(value) for name, value in values.items()})
    decoder = CameraDecoder(topic, TransformTree(settings), read_rgb)
    decoder.camera_info = CameraInfo(width=640, height=480)
    image = Image(header=Header(frame_id="camera"), width=640, height=480, step=640)
    image.encoding, image.data = "nv21", bytes(640 * 720)
    model = decoder.decode_message(image).camera_model
    assert model.position[2] == pytest.approx(0.10, abs=0.01)
    assert 2 * np.arctan(320 / model.intrinsics.matrix[0, 0]) == pytest.approx(1.09, abs=0.01)


def test_prefixed_frames_resolve_to_their_own_robot():
    tree = TransformTree(CameraSettings())
    for prefix, x in (("", 1.0), ("tb3/", 2.0), ("fleet/tb3/", 3.0)):
        frames = ["map", *(prefix + name for name in ("base_footprint", "base_link", "base_scan"))]
        for index, offset in enumerate(((x, 0.0), (0.0, 0.01), (-0.064, 0.122))):
            stamped = TransformStamped(child_frame_id=frames[index + 1])
            stamped.header.frame_id = frames[index]
            stamped.transform.translation.x, stamped.transform.translation.z = offset
            tree.add_transforms(TFMessage(transforms=[stamped]))
        assert tree.lookup_transform(frames[-1])[:3, 3] == pytest.approx((-0.064, 0, 0.132))


def test_rviz_config_follows_camera_topic_and_frame_prefix():
    topic = "oakd/rgb/preview/image_raw/compressed"
    config = build_robot_rviz_config(LAUNCH_DIRECTORY / "eqa.rviz", topic, "tb3/")
    manager = config["Visualization Manager"]
    (camera,) = (entry["Topic"] for entry in manager["Displays"] if entry["Name"] == "Camera")
    assert (camera["Value"], camera["Reliability Policy"]) == (topic, "Best Effort")
    assert manager["Global Options"]["Fixed Frame"] == "tb3/odom"


def test_caption_sets_the_width_of_spaces():
    with open_private_graph() as graph:
        captions = graph.record_messages(Marker, "eqa/caption", LATCHED_QOS)
        graph.add_node(NavigatorNode, navigator="still", first_question="where is the tv")
        scale = graph.wait_until(lambda: captions)[0].scale
    assert 0 < scale.x < scale.z
