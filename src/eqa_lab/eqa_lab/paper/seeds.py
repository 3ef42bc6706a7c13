"""The paper's experiments with several training seeds, and their spread over those seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from eqa_core.files import refuse_overwrite, write_atomically
from eqa_lab import distributed
from eqa_lab.evaluation.bootstrap import bootstrap_mean_interval
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.output_checks import read_first_line
from eqa_lab.paper.convergence import Round, has_converged, train_to_convergence
from eqa_lab.paper.experiments import CLAIMS, Experiment, RowKey, TableSpec, list_rows
from eqa_lab.paper.reproduce import reproduce_paper
from eqa_lab.paper.scoring import ScoresByHouse, score_rows
from eqa_lab.paper.tables import CLAIM_METRICS, format_cell, format_section, list_common_starts
from eqa_lab.training.output_checks import check_output_directory
from pemr_nav.policies.config import POLICIES

HEADING = "# Spread over training seeds"
PREFACE = f"""{HEADING}

Written by `eqa reproduce`, for the training seeds {{seeds}}, on the same episodes. A cell is the
mean over seeds, with [the lowest, the highest]. Distances are in metres and rates in per cent.

A gain is paired, over all starts that both navigators have. Its 95% interval is over houses, for
the mean over seeds. It holds if that interval is above zero and every seed gains.
"""

RunScores = Mapping[RowKey, ScoresByHouse]


def reproduce_with_seeds(
    directory: Path,
    config: EvaluationConfig,
    tables: tuple[TableSpec, ...],
    seed_count: int,
    converge: bool,
    steps: int | None = None,
    workers: int | None = None,
) -> Path:
    """Train and evaluate every policy once per seed, and return the directory of seeds.md.

    Training seeds count up from `config.seed`, which alone selects the episodes.
    """
    path = directory / "results" / "seeds.md"
    check_output_directory(directory)
    refuse_overwrite(path, lambda file: read_first_line(file) == HEADING, "eqa reproduce")
    rows, seeds = list_rows(tables), range(config.seed, config.seed + seed_count)
    policies = [experiment.navigator for experiment, _ in rows if experiment.navigator in POLICIES]
    runs, histories = [], []
    for seed in seeds:
        run_directory = directory / f"{'converged-' * converge}seed-{seed}"
        if converge:
            histories.append(
                train_to_convergence(run_directory, policies, config, seed, steps, workers)
            )
        reproduce_paper(run_directory, config, tables, steps, not converge, workers, seed)
        run_config = replace(config, weights=run_directory)
        runs.append(score_rows(rows, run_config, run_directory / "scores", workers))  # cached
    if distributed.get_rank() == 0:
        sections = [PREFACE.format(seeds=", ".join(map(str, seeds))), *format_spread(runs, tables)]
        if converge:
            sections.append(_format_convergence(histories, seeds))
        write_atomically(path, "\n".join(sections).encode())
    return path.parent


def format_spread(runs: Sequence[RunScores], tables: Sequence[TableSpec]) -> list[str]:
    """Return the Markdown sections of the policies' metrics and of the claims."""
    experiments = dict.fromkeys(e for t in tables for e in t.experiments if e.navigator in POLICIES)
    starts = sorted({start for table in tables for start in table.starts})
    columns = [(metric, start) for metric in CLAIM_METRICS for start in starts]
    cells = [
        [experiment.label]
        + [
            _format_range(metric, _collect_values(runs, experiment, [start], metric))
            if (experiment, start) in runs[0]
            else "-"
            for metric, start in columns
        ]
        for experiment in experiments
    ]
    gains = []
    for pair in CLAIMS:
        if common_starts := list_common_starts(pair, runs[0]):
            gains.append(["`{}` over `{}`".format(*pair)])
            for metric in CLAIM_METRICS:
                values = [_collect_values(runs, Experiment(n), common_starts, metric) for n in pair]
                houses = list(map(np.subtract, *values))
                low, high = bootstrap_mean_interval([house.mean(0) for house in houses])
                by_seed = np.hstack(houses).mean(1)
                gains[-1] += [
                    format_cell(metric, by_seed.mean(), low, high),
                    _format_range(metric, houses),
                    "yes" if min(low, *by_seed) > 0 else "no",
                ]
    gain_columns = [(m, part) for m in CLAIM_METRICS for part in ("houses", "seeds", "holds")]
    sections = [format_section("Navigators", columns, cells)]
    return sections + [format_section("Gains", gain_columns, gains)] * bool(gains)


def _collect_values(
    runs: Sequence[RunScores], experiment: Experiment, starts: Sequence[str], metric: str
) -> list[np.ndarray]:
    """Return a (seeds, episodes) array for each house that has episodes."""
    by_run = [
        [
            [getattr(score, metric) for score in chain(*house)]
            for house in zip(*(run[experiment, start] for start in starts), strict=True)
        ]
        for run in runs
    ]
    return [np.array(house, float) for house in zip(*by_run, strict=True) if house[0]]


def _format_range(metric: str, houses: Sequence[np.ndarray]) -> str:
    by_seed = np.hstack(houses).mean(1)
    return format_cell(metric, by_seed.mean(), by_seed.min(), by_seed.max())


def _format_convergence(histories: Sequence[Mapping[str, list[Round]]], seeds: range) -> str:
    def format_rounds(rounds: list[Round]) -> str:
        best = max(rounds, key=lambda each: each.accuracy)
        return f"{best.steps:,} of {rounds[-1].steps:,}" + ", not converged" * (
            not has_converged(rounds)
        )

    names = [name for name in histories[0] if all(name in history for history in histories)]
    cells = [[f"`{name}`", *(format_rounds(h[name]) for h in histories)] for name in names]
    columns = [("seed", str(seed)) for seed in seeds]
    return format_section("Steps of the best validation round, and of the last", columns, cells)
