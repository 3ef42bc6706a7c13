"""The parameters of every node, so that one node can tell another's parameter from a misspelling.

A test compares this table with what the nodes declare. Launch files import it, so it avoids rclpy.
"""

import difflib
from collections.abc import Iterable

from eqa_core.errors import EqaError

_PROFILE = """
    profile backbone finder detector language_model language_model_name language_model_timeout
"""
_CAMERA = "base_frame camera_height camera_pitch camera_fov"
_VELOCITY = "cmd_vel_topic enable_stamped_cmd_vel"
_SENSOR_TOPICS = "odom_topic depth_topic scan_topic"
# The planner and the collision monitor must agree on these.
FOOTPRINT_PARAMETERS = ("robot_radius", "robot_height", "start_clearance")
_FOOTPRINT = " ".join(FOOTPRINT_PARAMETERS)

NODE_PARAMETERS = {
    node: frozenset(names.split())
    for node, names in {
        "sim": f"""
            {_PROFILE} house question start simulator furniture seed weights step_time
            camera_height picture_scale continuous enable_stamped_cmd_vel sensors robot scenario
            sensor_error scan exclusive slip latency drift
        """,
        "navigator": f"""
            {_PROFILE} {_CAMERA} {_FOOTPRINT} {_SENSOR_TOPICS} navigator image_topic first_question
            weights device seed max_actions ready_timeout step_timeout answer_timeout max_memory_age
            motion goal_tolerance progress_timeout map_file map_frame map_topic
        """,
        "answerer": f"{_PROFILE} weights device",
        "base_driver": f"""
            {_CAMERA} {_FOOTPRINT} {_SENSOR_TOPICS} {_VELOCITY} max_speed min_speed
            blind_speed max_turn_speed min_turn_speed max_acceleration max_turn_acceleration
            start_exclusions
        """,
        "watchdog": _VELOCITY,
        "nav2_watchdog": "",
    }.items()
}
STACK_PARAMETERS: frozenset[str] = frozenset().union(*NODE_PARAMETERS.values())
# An empty value turns the sensor off.
OPTIONAL_TOPIC_PARAMETERS = ("depth_topic", "scan_topic", "map_topic")
RCLPY_PARAMETERS = ("use_sim_time", "start_type_description_service")
RCLPY_PARAMETER_PREFIX = "qos_overrides."
MIN_SUGGESTION_SIMILARITY = 0.7


def find_similar_name(name: str, candidates: Iterable[str], min_similarity: float) -> str | None:
    """Return the candidate most similar to `name` by difflib's ratio (0 to 1), or None."""
    normalized = name.lower().replace("-", "_")
    matches = difflib.get_close_matches(normalized, sorted(candidates), 1, min_similarity)
    return matches[0] if matches else None


def check_parameter_name(name: str, node: str | None = None) -> None:
    """Raise EqaError unless `node` reads the parameter `name`. None stands for any node."""
    known = NODE_PARAMETERS[node] if node else STACK_PARAMETERS
    if name in known or name in RCLPY_PARAMETERS or name.startswith(RCLPY_PARAMETER_PREFIX):
        return
    if readers := [reader for reader, names in NODE_PARAMETERS.items() if name in names]:
        raise EqaError(f"{name} is a parameter of {' and '.join(readers)}, not of {node}.")
    similar = find_similar_name(name, {*known, *RCLPY_PARAMETERS}, MIN_SUGGESTION_SIMILARITY)
    remedy = f"Did you mean {similar}?" if similar else f"Choose from: {', '.join(sorted(known))}."
    raise EqaError(f"Unknown parameter {name}. {remedy}")
