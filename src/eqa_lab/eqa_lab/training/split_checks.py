"""Keeps test houses out of training."""

from collections.abc import Iterable
from pathlib import Path

from eqa_core import EqaError
from eqa_core.episode import TEST_SEEDS, TRAINING_SEEDS


def refuse_test_houses(dataset: Path, house_names: Iterable[str]) -> None:
    """Raise EqaError if one of `dataset`'s houses is generated from a test seed."""
    seeds = [name for name in house_names if name.isdecimal() and float(name) >= TEST_SEEDS.start]
    if seeds:
        raise EqaError(
            f"--dataset {dataset} has {len(seeds)} test house(s), such as {seeds[0]:.20}: "
            f"seeds from {TEST_SEEDS.start} are reserved for evaluation. Generate it with "
            f"--houses below {TRAINING_SEEDS.stop}, as in --houses 0:700."
        )
