"""The paired comparison of two runs' episodes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqa_core import EqaError
from eqa_lab.evaluation.bootstrap import bootstrap_intervals
from eqa_lab.evaluation.episode_files import REQUIRED_METRICS, EpisodeRecord

OPTIONAL_METRICS = ("habitat_spl", "answered_rate", "d_T")  # compared if every line has them


def compare_episode_records(
    first: Sequence[EpisodeRecord], second: Sequence[EpisodeRecord]
) -> dict[str, Any]:
    """Return each metric's means over the common episodes, and `second` minus `first`.

    The 95% intervals of the difference and the ratio are over houses, and None for one house.
    """
    keys = [
        key
        for key in (*REQUIRED_METRICS, *OPTIONAL_METRICS)
        if all(key in record.metrics for record in (*first, *second))
    ]
    unpaired = defaultdict(list)
    for record in first:
        unpaired[record.house, record.question, record.start].append(record)
    pairs_by_house = defaultdict(list)
    for record in second:
        if matches := unpaired[record.house, record.question, record.start]:
            pair = matches.pop(0), record
            pairs_by_house[record.house].append(
                [[member.metrics[key] for key in keys] for member in pair]
            )
    if not pairs_by_house:
        raise EqaError(
            "The files have no episode in common. Run `eqa eval` with the same --houses, "
            "--episodes, --start, --seed and camera height."
        )

    def compute_statistics(table: np.ndarray) -> dict[str, float | None]:
        statistics: dict[str, float | None] = {}
        for key, a, b in zip(keys, *table.mean(axis=0).tolist(), strict=True):
            values = {"a": a, "b": b, "difference": b - a, "ratio": b / a if a else None}
            statistics |= {f"{key}/{name}": value for name, value in values.items()}
        return statistics

    # Each is (episodes, 2, metrics). Sorting makes the intervals independent of the line order.
    houses = [np.array(pairs_by_house[name]) for name in sorted(pairs_by_house)]
    table = np.concatenate(houses)
    statistics = compute_statistics(table)
    intervals = bootstrap_intervals(houses, compute_statistics) if len(houses) > 1 else {}
    return {
        "episodes": len(table),
        "houses": len(houses),
        "unpaired": len(first) + len(second) - 2 * len(table),
        "different_settings": _find_different_settings(first[0], second[0]),
        "metrics": {
            key: {
                **{name: statistics[f"{key}/{name}"] for name in ("a", "b", "difference", "ratio")},
                "interval": intervals.get(f"{key}/difference"),
                "ratio_interval": intervals.get(f"{key}/ratio"),
            }
            for key in keys
        },
    }


def _find_different_settings(first: EpisodeRecord, second: EpisodeRecord) -> dict[str, list[str]]:
    return {
        key: [value, second.settings[key]]
        for key, value in first.settings.items()
        if second.settings.get(key, value) != value
    }
