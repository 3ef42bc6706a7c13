"""Success and SPL, for both `eqa eval` and the Gymnasium environments."""

from typing import NamedTuple

HABITAT_SUCCESS_DISTANCE_METRES = 0.1  # to the goal region, as in Habitat's ObjectNav task


class PathMetrics(NamedTuple):
    success: bool  # the robot stopped with the target observed
    spl: float
    habitat_spl: float  # success is instead a stop at the goal region, whatever is in view


def compute_path_metrics(
    start_distance: float,
    final_distance: float,
    driven_distance: float,
    has_stopped: bool,
    is_target_observed: bool,
) -> PathMetrics:
    """Return an episode's metrics. The first two arguments are geodesic metres to the goal."""
    efficiency = start_distance / driven_distance if driven_distance > start_distance else 1.0
    success = bool(has_stopped and is_target_observed)
    has_arrived = has_stopped and final_distance < HABITAT_SUCCESS_DISTANCE_METRES
    return PathMetrics(success, float(efficiency * success), float(efficiency * has_arrived))
