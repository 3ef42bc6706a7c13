"""The navigator, the answerer, and the base driver or Nav2, on a real robot's own topics."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

from eqa_core import EqaError
from eqa_core.ros.isolation import TF_REMAPS, get_domain
from eqa_core.ros.simulation_registry import list_simulations
from pemr_nav.ros.launch_parameters import (
    check_robot_radius,
    declare_simulated_start_clearance,
    select_robot_nodes,
)
from pemr_nav.ros.launch_support import (
    NodeFactory,
    build_launch_description,
    get_argument,
    is_enabled,
)
from pemr_nav.ros.rviz_config import build_robot_rviz_config

LAUNCH_DIRECTORY = Path(__file__).parent

NODES = ("navigator", "answerer", "base_driver", "watchdog", "nav2_watchdog")
PARAMETERS = {
    "motion": "base_driver, or nav2 for a running Nav2",
    "image_topic": "Colour images; a topic ending in /compressed carries CompressedImage",
    "depth_topic": "none turns it off; a topic ending in /compressedDepth carries CompressedImage",
    "scan_topic": "none turns it off",
    "odom_topic": "Odometry",
    "map_frame": "The frame of AMCL or slam_toolbox; none ignores them",
    "map_topic": "Their occupancy grid; none turns it off",
    "cmd_vel_topic": "The base's velocity command topic",
    "enable_stamped_cmd_vel": "true, false or auto",
    "robot_radius": "Footprint radius in metres. Required, unless base selects a preset",
    "robot_height": "Body height in metres",
    "start_clearance": "Metres of floor around the start that you declare free",
    "max_speed": "Metres per second",
    "base_frame": "The robot's frame; by default base_footprint or base_link",
    "camera_height": "Metres above the floor; overrides /tf_static",
    "camera_pitch": "Radians down, with camera_height",
    "camera_fov": "Horizontal field of view in radians; overrides CameraInfo",
}
OPTIONS = {
    "camera": ("", "realsense, zed, usb_cam, turtlebot3 or turtlebot4"),
    "base": ("", "turtlebot3 or turtlebot4; by default that of camera, if it names a robot"),
    "velocity": ("", "nav2 or twist_mux: the input that base_driver feeds instead of cmd_vel"),
    "question": ("", "Asked at startup, so the robot moves as soon as frames arrive"),
    "global_tf": (
        "auto",
        "true reads /tf and /tf_static outside the namespace, where frames have it as a prefix",
    ),
}
# In a namespace, these bases prefix their frames and keep /tf global; others remap /tf.
GLOBAL_TF_BASES = ("turtlebot3",)


def find_presets(category: str) -> dict[str, Path]:
    """Return the preset files of `category`, base, camera or velocity, by name."""
    return {
        path.stem.removeprefix(f"{category}_"): path
        for path in LAUNCH_DIRECTORY.glob(f"{category}_*.yaml")
    }


def find_preset_files(category: str, name: str) -> list[Path]:
    """Return the preset file `name` of `category`, or an empty list if `name` is empty."""
    presets = find_presets(category)
    if name and name not in presets:
        raise EqaError(f"Unknown {category} {name!r}. Choose from: {', '.join(sorted(presets))}.")
    return [presets[name]] if name else []


def check_no_simulation(namespace: str) -> None:
    """Raise EqaError if the nodes would receive the sensors of eqa.launch.py's simulation."""
    for record in list_simulations():
        if record.namespace == namespace and get_domain(record.variables) == get_domain():
            raise EqaError(
                f"eqa.launch.py (process {record.process_id}) publishes simulated sensors in "
                f"{namespace}, domain {get_domain()}. End it, or give it another namespace."
            )


def make_nodes(context: LaunchContext) -> list[Node]:
    camera = get_argument(context, "camera").lower()
    base = get_argument(context, "base").lower() or (
        camera if camera in find_presets("base") else ""
    )
    velocity = get_argument(context, "velocity").lower()
    files = [
        LAUNCH_DIRECTORY / "robot.yaml",
        *find_preset_files("base", base),
        *find_preset_files("camera", camera),
        *find_preset_files("velocity", velocity),
    ]
    factory = NodeFactory(context, NODES, files, {"first_question": "question"})
    names = select_robot_nodes(
        factory.parameters, [*factory.overrides, *(["velocity"] if velocity else [])]
    )
    check_robot_radius(factory.parameters)
    declare_simulated_start_clearance(factory.parameters)
    check_no_simulation(factory.namespace)
    is_tf_global = (
        base in GLOBAL_TF_BASES
        if get_argument(context, "global_tf") == "auto"
        else is_enabled(context, "global_tf")
    )
    remappings = [] if is_tf_global else list(TF_REMAPS)
    nodes = factory.create_nodes(names, remappings=remappings)
    if is_enabled(context, "rviz"):
        frame_prefix = f"{factory.namespace}/".lstrip("/") if is_tf_global else ""
        if base_frame := factory.parameters["navigator"].get("base_frame"):
            frame_prefix = base_frame[: base_frame.rfind("/") + 1]
        image_topic = factory.parameters["navigator"].get("image_topic", "camera/image_raw")
        config = build_robot_rviz_config(LAUNCH_DIRECTORY / "eqa.rviz", image_topic, frame_prefix)
        nodes.append(factory.create_rviz_node(config, remappings=remappings))
    return nodes


def generate_launch_description() -> LaunchDescription:
    return build_launch_description(__file__, NODES, PARAMETERS, OPTIONS, make_nodes)
