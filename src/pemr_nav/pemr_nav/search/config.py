"""The parameters and networks of pemr-map's search."""

from dataclasses import dataclass, replace
from pathlib import Path

from eqa_perception.inference import CompiledNetwork
from pemr_nav.search.fragments import load_fragment_scorer
from pemr_nav.search.path_estimator import PathEstimator, load_path_estimator


@dataclass(frozen=True)
class SearchConfig:
    """The defaults are tuned on validation houses."""

    nearest_frontier: bool = False  # select the nearest unknown area, whatever its gain
    use_room_priors: bool = True  # the target's density by room type
    use_path_estimator: bool = True
    use_recall: bool = True  # otherwise each keyframe is planned without the earlier fragments
    cost_offset: float = 8.0  # actions, added to the cost of every plan
    turn_cost: float = 0.4  # per turn at a viewpoint; below 1 because returning costs more
    path_weight: float = 0.3  # gain per metre of path mapped, relative to the mass it leads to
    min_gain: float = 0.8  # square metres; the search is complete when no viewpoint has more
    # Match probability that ends the search after the first inspection, the second, and so on.
    acceptance_thresholds: tuple[float, ...] = (0.9, 0.75)
    second_pass_range_fraction: float = 0.55  # of the detection range; 0 disables the second pass
    min_inspection_probability: float = 0.04
    # `load_networks` sets these.
    path_estimator: PathEstimator | None = None
    fragment_scorer: CompiledNetwork | None = None

    def load_networks(self, weights: Path | None, device: str) -> "SearchConfig":
        """Return this configuration with the networks that it uses, loaded from `weights`."""
        if self.nearest_frontier:
            return self
        estimator = load_path_estimator(weights, device) if self.use_path_estimator else None
        return replace(
            self, path_estimator=estimator, fragment_scorer=load_fragment_scorer(weights)
        )
