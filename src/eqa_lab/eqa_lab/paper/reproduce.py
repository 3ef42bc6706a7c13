"""The `eqa reproduce` pipeline: copy weights, train, evaluate, and write tables and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from eqa_core import EqaError
from eqa_core.answer_prior import FILE_NAME as ANSWER_PRIOR_FILE
from eqa_core.files import refuse_overwrite, write_atomically
from eqa_core.weights import find_weights_file, get_default_weights_directory
from eqa_lab import distributed
from eqa_lab.agents import Agent
from eqa_lab.datasets.variants import get_goal_factory
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.figures import has_figure_resolution, save_figure
from eqa_lab.evaluation.navigation import run_episodes
from eqa_lab.paper import charts, qualitative_figures
from eqa_lab.paper.experiments import STARTS, TABLES, TableSpec, list_rows
from eqa_lab.paper.scoring import score_rows
from eqa_lab.paper.tables import is_result_table, write_tables
from eqa_lab.training.output_checks import check_output_directory
from eqa_lab.training.stages import train_stages
from eqa_sim_bridge.episodes import Episode, make_first_feasible_episode
from pemr_nav.policies.config import DEFAULT_POLICY, FINE_TUNED_POLICIES, POLICIES, SHIPPED_POLICIES

SHARED_NETWORKS = ("object_encoder", "path_encoder", "answerer")
PLOTTED_NAVIGATORS = ("lstm", "pacman", "pemr-b", DEFAULT_POLICY, "expert")
EXAMPLE_COUNT = 3
FIGURE_NAMES = ("histograms.png", "curves.png", "heat_maps.jpg", "last_frames.jpg")


def reproduce_paper(
    directory: Path,
    config: EvaluationConfig,
    tables: tuple[TableSpec, ...] = TABLES,
    steps: int | None = None,
    retrain: bool = False,
    workers: int | None = None,
    training_seed: int | None = None,
) -> Path:
    """Train and evaluate into `directory`, and return its results subdirectory.

    Encoders and the answerer are copied from `config.weights`. So are its shipped policies, unless
    `retrain` is true. `training_seed` defaults to `config.seed`, which selects the episodes.
    """
    results_directory = directory / "results"
    check_output_directory(directory)
    _check_result_files(results_directory, tables)
    rows = list_rows(tables)
    navigators = list(dict.fromkeys(experiment.navigator for experiment, _ in rows))
    if distributed.get_rank() == 0:
        copy_weights(
            directory,
            config.weights,
            [] if retrain else [n for n in SHIPPED_POLICIES if n in navigators],
        )
    distributed.barrier()
    if stages := _list_training_stages(
        directory, [name for name in navigators if name in POLICIES], retrain
    ):
        seed = config.seed if training_seed is None else training_seed
        train_stages(directory, stages, steps, seed, config.device)
    config = replace(config, weights=directory)
    scores = score_rows(rows, config, directory / "scores", workers)
    if empty_starts := [start for (_, start), houses in scores.items() if not any(houses)]:
        raise EqaError(
            f"The houses have no episode for start {empty_starts[0]}. Use more --houses."
        )
    if distributed.get_rank() == 0:
        write_tables(tables, scores, results_directory)
        save_figure(charts.plot_histograms(scores), results_directory / "histograms.png")
        save_figure(
            charts.plot_learning_curves(directory / "progress", POLICIES),
            results_directory / "curves.png",
        )
        _write_example_figures(
            config, [name for name in PLOTTED_NAVIGATORS if name in navigators], results_directory
        )
    return results_directory


def copy_weights(directory: Path, weights: Path | None, policies: Sequence[str]) -> None:
    """Copy the shared networks, answer prior and available `policies`; existing files are kept."""
    source = weights or get_default_weights_directory()
    names = [ANSWER_PRIOR_FILE, *(f"{name}.safetensors" for name in SHARED_NETWORKS)]
    names += [name for policy in policies if (source / (name := f"{policy}.safetensors")).exists()]
    for name in names:
        if not (directory / name).exists():
            write_atomically(directory / name, find_weights_file(source, name).read_bytes())


def _check_result_files(directory: Path, tables: Sequence[TableSpec]) -> None:
    def is_own_figure(path: Path) -> bool:
        # tables.md is written first, so the figures never exist without it.
        return (directory / "tables.md").exists() and has_figure_resolution(path)

    for name in ("tables.md", "gains.csv", *(f"{table.name}.csv" for table in tables)):
        refuse_overwrite(directory / name, is_result_table, "eqa reproduce")
    for name in (*FIGURE_NAMES, *(f"routes_{index + 1}.jpg" for index in range(EXAMPLE_COUNT))):
        refuse_overwrite(directory / name, is_own_figure, "eqa reproduce")


def _list_training_stages(directory: Path, policies: Sequence[str], retrain: bool) -> list[str]:
    """Return the stages to run. Weights without a progress file were copied and are complete."""

    def is_copied(name: str) -> bool:
        file = f"{name}.safetensors"
        return (
            not retrain
            and (directory / file).exists()
            and not (directory / "progress" / file).exists()
        )

    stages = [name for name in policies if not is_copied(name)]
    initial_policies = [
        FINE_TUNED_POLICIES[name][0] for name in stages if name in FINE_TUNED_POLICIES
    ]
    return stages + [name for name in initial_policies if not is_copied(name)]


def _write_example_figures(
    config: EvaluationConfig, navigators: Sequence[str], directory: Path
) -> None:
    config = replace(config, start=STARTS[1])
    examples = list(islice(_iter_first_episodes(config), 2 * EXAMPLE_COUNT))
    save_figure(
        qualitative_figures.plot_heat_maps(examples, config.weights), directory / "heat_maps.jpg"
    )
    pairs = [{"v1": v1, "v1-": e} for e in examples if (v1 := _convert_to_v1(e, config.start))]
    save_figure(
        qualitative_figures.plot_last_frames(pairs[:EXAMPLE_COUNT]), directory / "last_frames.jpg"
    )
    agents = [
        Agent(name, config.weights, config.device, config.seed, last_frames=True)
        for name in navigators
    ]
    rollouts = {
        agent.name: run_episodes(agent, examples[:EXAMPLE_COUNT], config) for agent in agents
    }
    for index, episode in enumerate(examples[:EXAMPLE_COUNT]):
        figure = qualitative_figures.plot_routes(
            episode, {name: runs[index] for name, runs in rollouts.items()}
        )
        save_figure(figure, directory / f"routes_{index + 1}.jpg")


def _iter_first_episodes(config: EvaluationConfig) -> Iterator[Episode]:
    return (episode for house in config.houses for episode in config.load_episodes(house, 1))


def _convert_to_v1(episode: Episode, start: str) -> Episode | None:
    rng = np.random.default_rng(0)
    return make_first_feasible_episode(
        episode.world, [episode.qa_pair], start, rng, get_goal_factory("v1")
    )
