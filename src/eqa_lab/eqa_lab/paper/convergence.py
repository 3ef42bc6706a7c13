"""Training of policies to convergence, by doubling their steps while validation improves."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from eqa_core import EqaError
from eqa_core.episode import VALIDATION_SEEDS
from eqa_core.files import write_atomically
from eqa_lab import distributed
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.paper.experiments import STARTS, Experiment
from eqa_lab.paper.reproduce import copy_weights
from eqa_lab.paper.scoring import MAX_CACHE_MEGABYTES, score_rows
from eqa_lab.training.stages import DEFAULT_STEPS, train_stages
from eqa_sim_bridge.formats.files import read_json
from pemr_nav.policies.config import FINE_TUNED_POLICIES

MIN_ACCURACY_GAIN = 0.005  # a doubling that gains less, over the best earlier round, is the last
MAX_DOUBLING_COUNT = 6
VALIDATION_HOUSES = VALIDATION_SEEDS[:200]
HISTORY_FILE = "convergence.json"


class Round(msgspec.Struct):
    steps: int  # in total
    accuracy: float  # in validation houses, over all STARTS


class History(msgspec.Struct):
    version: Literal[1]
    settings: dict[str, int | None]
    rounds: dict[str, list[Round]] = {}  # by policy


def has_converged(rounds: Sequence[Round]) -> bool:
    """Return whether the last doubling gained less than MIN_ACCURACY_GAIN."""
    if len(rounds) < 2:
        return False
    return rounds[-1].accuracy < max(each.accuracy for each in rounds[:-1]) + MIN_ACCURACY_GAIN


def train_to_convergence(
    directory: Path,
    policies: Sequence[str],
    config: EvaluationConfig,
    training_seed: int,
    initial_steps: int | None,
    workers: int | None,
) -> dict[str, list[Round]]:
    """Write each policy's best round to `directory`, and return the rounds. A call resumes.

    `config` gives the encoders, the device and the validation episode count per start.
    """
    path = directory / HISTORY_FILE
    settings = {"steps": initial_steps, "episodes": config.episodes, "seed": config.seed}
    history = _read_history(path, settings)
    bases = [FINE_TUNED_POLICIES[name][0] for name in policies if name in FINE_TUNED_POLICIES]
    for name in dict.fromkeys([*bases, *policies]):
        # Fine-tuning starts from the best round of its base, and cloning resumes from the last.
        is_fine_tuned = name in FINE_TUNED_POLICIES
        training_directory = directory / ("fine-tuning" if is_fine_tuned else "imitation")
        if distributed.get_rank() == 0:
            copy_weights(directory, config.weights, [])
            base = FINE_TUNED_POLICIES[name][:1] if is_fine_tuned else []
            copy_weights(training_directory, directory, base)
        distributed.barrier()
        rounds = history.rounds.setdefault(name, [])
        while not has_converged(rounds) and len(rounds) <= MAX_DOUBLING_COUNT:
            steps = (initial_steps or DEFAULT_STEPS[name]) * 2 ** len(rounds)
            train_stages(training_directory, [name], steps, training_seed, config.device)
            accuracy = measure_validation_accuracy(name, training_directory, config, workers)
            is_best = all(accuracy > each.accuracy for each in rounds)
            rounds.append(Round(steps, accuracy))
            if distributed.get_rank() == 0:
                if is_best:  # before the history, so that a kill in between repeats the copy
                    for file in (f"{name}.safetensors", f"progress/{name}.csv"):
                        write_atomically(directory / file, (training_directory / file).read_bytes())
                write_atomically(path, msgspec.json.encode(history))
            distributed.barrier()
    return history.rounds


def measure_validation_accuracy(
    name: str, weights: Path, config: EvaluationConfig, workers: int | None
) -> float:
    """Return the accuracy of the policy `name` in `weights`, over all STARTS."""
    config = replace(config, houses=VALIDATION_HOUSES, weights=weights)
    rows = [(Experiment(name), start) for start in STARTS]
    houses = score_rows(rows, config, weights / "scores", workers).values()
    return float(np.mean([score.accuracy for row in houses for house in row for score in house]))


def _read_history(path: Path, settings: dict[str, int | None]) -> History:
    if not path.exists():
        return History(1, settings)
    history = read_json(path, History, MAX_CACHE_MEGABYTES)
    if history.settings != settings:
        raise EqaError(
            f"{path} was written with {history.settings}, not {settings}. "
            "Resume with those options, or give another --out."
        )
    return history
