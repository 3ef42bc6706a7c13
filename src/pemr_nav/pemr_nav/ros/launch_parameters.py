"""Checks and resolves the parameters of a launch before any node starts. It needs no launch."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.profile import AUTO_PROFILE, select_simulation_profile
from eqa_core.ros.parameter_files import read_parameter_file, select_node_parameters
from eqa_core.ros.parameter_names import (
    FOOTPRINT_PARAMETERS,
    MIN_SUGGESTION_SIMILARITY,
    NODE_PARAMETERS,
    find_similar_name,
)
from pemr_nav.nav2.settings import MotionSettings

MISSING_RADIUS_MESSAGE = (
    "The parameter robot_radius is not set. Set it to the radius in metres of a circle that "
    "contains the robot, or select a preset with base:= in robot.launch.py."
)
SIMULATED_START_CLEARANCE_METRES = 2.02  # the blind radius of the simulator's default camera
# An including launch file passes all of its own arguments on, so only near misses are errors.
MIN_MISSPELT_ARGUMENT_SIMILARITY = 0.9
LAUNCH_TOOL_ARGUMENTS = ("launch-prefix", "launch-prefix-filter", "emulate_tty", "log_level")
LAUNCH_TOOL_TIMEOUTS = ("sigterm_timeout", "sigkill_timeout")


def get_parameter_names(nodes: Iterable[str]) -> set[str]:
    """Return the parameters that any of `nodes` reads."""
    return {name for node in nodes for name in NODE_PARAMETERS[node]}


def check_argument_names(names: Iterable[str], known: Collection[str], is_included: bool) -> None:
    """Raise EqaError for a launch argument in `names` that would be ignored."""
    for name in names:
        if name in (*known, *LAUNCH_TOOL_ARGUMENTS, *LAUNCH_TOOL_TIMEOUTS):
            continue
        threshold = MIN_MISSPELT_ARGUMENT_SIMILARITY if is_included else MIN_SUGGESTION_SIMILARITY
        if similar := find_similar_name(name, known, threshold):
            raise EqaError(f"Unknown launch argument {name}. Did you mean {similar}?")
        if not is_included:
            raise EqaError(f"Unknown launch argument {name}. --show-args lists the arguments.")


def resolve_parameters(
    nodes: Sequence[str], namespace: str, files: Sequence[Path], overrides: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """Return each node's parameter values, as text. Later files, then `overrides`, take precedence.

    A footprint parameter that one node has is copied to the others. Raises EqaError for a
    malformed file, a misspelt name, a file that applies to no node, or conflicting footprints.
    """
    qualified_names = {node: f"{namespace.rstrip('/')}/{node}" for node in nodes}
    values: dict[str, dict[str, str]] = {node: {} for node in nodes}
    footprint: dict[str, str] = {}
    for path in files:
        entries = read_parameter_file(path)
        file_footprint: dict[str, str] = {}
        for node, qualified_name in qualified_names.items():
            selected = select_node_parameters(entries, qualified_name)
            values[node] |= selected
            for name in selected.keys() & FOOTPRINT_PARAMETERS:
                value = file_footprint.setdefault(name, selected[name])
                if not _are_equal_numbers(value, selected[name]):
                    raise EqaError(
                        f"{path} sets {name} to both {value} and {selected[name]}. "
                        "The planner and the collision monitor share it: set it once, under /**."
                    )
        footprint |= file_footprint
        if entries and not any(
            entry.matches_node(name) for entry in entries for name in qualified_names.values()
        ):
            raise EqaError(
                f"{path} has no section for {', '.join(qualified_names.values())}. "
                "Use /** or /**/NODE as the section name."
            )
    return {
        node: {
            name: value
            for name, value in {**values[node], **footprint, **overrides}.items()
            if name in NODE_PARAMETERS[node]
        }
        for node in nodes
    }


def select_automatic_profile(parameters: Mapping[str, Mapping[str, str]]) -> str | None:
    """Return the profile for all nodes, or None if the parameters name one."""
    if any(values.get("profile", AUTO_PROFILE) != AUTO_PROFILE for values in parameters.values()):
        return None
    if (sim := parameters.get("sim")) is None:
        return "pretrained"
    try:
        height = float(sim.get("camera_height", Camera.mount_height))
    except ValueError:
        height = Camera.mount_height  # the node reports the invalid value
    houses, robot = [sim.get("house", "")], sim.get("robot", "default")
    return select_simulation_profile(houses, bool(sim.get("furniture")), height, robot)


def select_robot_nodes(
    parameters: Mapping[str, Mapping[str, str]], argument_names: Iterable[str]
) -> tuple[str, ...]:
    """Return the nodes that `motion` needs. Raise EqaError for an argument that none reads."""
    motion = MotionSettings(parameters["navigator"].get("motion", MotionSettings.motion))
    drivers = ("nav2_watchdog",) if motion.uses_nav2 else ("base_driver", "watchdog")
    nodes = ("navigator", "answerer", *drivers)
    if unused := sorted(set(argument_names) - get_parameter_names(nodes)):
        raise EqaError(
            f"{unused[0]} configures base_driver, which motion:=nav2 does not start. "
            "Set speeds and topics in Nav2's parameters."
        )
    return nodes


def check_robot_radius(parameters: Mapping[str, Mapping[str, str]]) -> None:
    """Raise EqaError if robot_radius is unset, unless the profile is that of rendered images.

    With profile sim, base_driver still refuses any base other than the `sim` node.
    """
    is_simulated = parameters["navigator"].get("profile") == "sim"
    if "robot_radius" not in parameters["base_driver"] and not is_simulated:
        raise EqaError(MISSING_RADIUS_MESSAGE)


def declare_simulated_start_clearance(parameters: Mapping[str, dict[str, str]]) -> None:
    """Default start_clearance to the simulator's if robot_radius is unset, so `sim` is the base."""
    if "robot_radius" not in parameters["base_driver"]:
        for node in ("navigator", "base_driver"):
            parameters[node].setdefault("start_clearance", str(SIMULATED_START_CLEARANCE_METRES))


def _are_equal_numbers(first: str, second: str) -> bool:
    try:
        return float(first) == float(second)
    except ValueError:
        return first == second
