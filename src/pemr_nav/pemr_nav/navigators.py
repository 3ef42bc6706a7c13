"""The registry of navigators by name."""

from pathlib import Path

from eqa_core import EqaError
from eqa_core.episode import DEFAULT_MAX_MEMORY_AGE_SECONDS, DEFAULT_NAVIGATOR
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_core.results import Navigator
from eqa_core.robot import DEFAULT_ROBOT, RobotConfig
from eqa_perception.backends import load_map_perception
from eqa_perception.crop_recognizer import create_crop_recognizer
from eqa_perception.devices import resolve_device, select_device
from eqa_perception.mapping.map_builder import MapBuilder
from pemr_nav.controls import CONTROL_ACTIONS, ControlNavigator
from pemr_nav.navigator_import import import_navigator_class, is_import_name
from pemr_nav.policies.config import POLICIES, SHIPPED_POLICIES
from pemr_nav.policy_navigator import PolicyNavigator
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.lattice_planner import MAX_STEP_LENGTH_METRES
from pemr_nav.search.navigator import MapNavigator

SEARCH_CONFIGS = {
    DEFAULT_NAVIGATOR: SearchConfig(),
    "frontier": SearchConfig(nearest_frontier=True, second_pass_range_fraction=0),
}
ABLATIONS = {
    "priors": SearchConfig(use_room_priors=False),
    "path": SearchConfig(use_path_estimator=False),
    "recall": SearchConfig(use_recall=False),
    "confirming": SearchConfig(acceptance_thresholds=(0.5,), min_inspection_probability=0.5),
}
LISTED_NAVIGATORS = (*SEARCH_CONFIGS, *SHIPPED_POLICIES, *CONTROL_ACTIONS)
SEARCH_CONFIGS |= {f"{DEFAULT_NAVIGATOR}-no-{part}": config for part, config in ABLATIONS.items()}
# A class that `load_navigator` has no case for is constructed without arguments.
NAVIGATORS: dict[str, type[Navigator]] = {
    **dict.fromkeys(SEARCH_CONFIGS, MapNavigator),
    **dict.fromkeys(POLICIES, PolicyNavigator),
    **dict.fromkeys(CONTROL_ACTIONS, ControlNavigator),
}


def get_navigator_class(name: str) -> type[Navigator]:
    """Return the class registered as `name`, to read its `sensors` and `builds_map`."""
    if is_import_name(name):
        return import_navigator_class(name)
    if name not in NAVIGATORS:
        raise EqaError(f"Unknown navigator {name!r}. Choose from: {', '.join(LISTED_NAVIGATORS)}.")
    return NAVIGATORS[name]


def load_navigator(
    name: str = DEFAULT_NAVIGATOR,
    weights: Path | None = None,
    device: str = "auto",
    seed: int = 0,
    profile: Profile = SIM_PROFILE,
    robot: RobotConfig = DEFAULT_ROBOT,
    use_thread: bool = False,
    max_memory_age: float = DEFAULT_MAX_MEMORY_AGE_SECONDS,
) -> Navigator:
    """Return the navigator `name`. Raise EqaError if it does not support `robot`'s actions.

    With `use_thread`, crops are embedded off the control loop, so decisions depend on timing.
    """
    navigator_class = get_navigator_class(name)
    if navigator_class is MapNavigator:
        robot.check_actions(f"the navigator {name}", MAX_STEP_LENGTH_METRES)
        perception_model = load_map_perception(profile, weights, resolve_device(device))
        recognizer = create_crop_recognizer(profile, resolve_device(device), use_thread)
        builder = MapBuilder(perception_model, weights, robot, recognizer=recognizer)
        config = SEARCH_CONFIGS[name].load_networks(weights, resolve_device(device))
        return MapNavigator(builder, config, max_memory_age)
    if navigator_class is PolicyNavigator:
        robot.check_actions(f"the navigator {name}")
        return PolicyNavigator(name, weights, select_device(device), profile)
    if navigator_class is ControlNavigator:
        return ControlNavigator(CONTROL_ACTIONS[name], seed)
    return navigator_class()
