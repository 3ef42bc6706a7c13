"""`eqa dataset` and `eqa reproduce`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from eqa_core.episode import START_MODES
from eqa_lab.commands import options

QUICK_STEPS = 20
QUICK_EPISODES = 4


@click.command(cls=options.MultiPathCommand)
@click.argument("file", type=options.OUTPUT_FILE, callback=options.require_suffix(".gz", ".json"))
@options.variant
@click.option(
    "--start",
    "starts",
    type=click.Choice(START_MODES, case_sensitive=False),
    multiple=True,
    default=START_MODES[:3],
    help="Repeatable. Each start gets --episodes episodes.",
)
@options.houses
@options.episodes
@options.step
@options.seed
@options.weights
@options.workers
@options.as_json
def dataset(
    file: Path,
    variant: str,
    starts: Sequence[str],
    houses: Sequence[str],
    episodes: int,
    step: float,
    seed: int,
    weights: Path | None,
    workers: int | None,
    as_json: bool,
) -> None:
    """Write episodes and their houses to FILE.json.gz, for `eqa eval` and `eqa train`."""
    from eqa_lab.datasets.dataset_file import FORMAT, write_dataset
    from eqa_lab.datasets.generation import generate_dataset
    from eqa_lab.datasets.storage import check_output_file
    from eqa_lab.evaluation.config import EvaluationConfig
    from eqa_lab.evaluation.house_sources import resolve_houses
    from eqa_sim_bridge.world import WorldOptions

    check_output_file(file, FORMAT, "eqa dataset")
    worlds = WorldOptions(step=step)
    config = EvaluationConfig(
        resolve_houses(houses), "", episodes, seed, weights, worlds=worlds, variant=variant
    )
    stored = generate_dataset(config, list(dict.fromkeys(starts)), workers)
    write_dataset(file, variant, stored)
    counts = Counter(episode.start for house in stored for episode in house.episodes)
    result = {"file": str(file), "variant": variant, "houses": len(stored), "episodes": counts}
    summary = ", ".join(f"{count} from {start}" for start, count in counts.items())
    options.print_result(
        result, [f"Wrote {variant} in {len(stored)} houses to {file}: {summary}."], as_json
    )


@click.command(cls=options.MultiPathCommand)
@click.argument("tables", nargs=-1)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="An existing run is resumed. [default: runs/paper, or runs/quick]",
)
@click.option(
    "--quick", is_flag=True, help="A smoke test of every stage; results are not meaningful."
)
@click.option("--brief", is_flag=True, help="The ablation only from 50 back, the variants from 30.")
@click.option("--retrain", is_flag=True, help="Also train the shipped policies from scratch.")
@click.option(
    "--steps", type=click.IntRange(1), help="Training steps per policy. [default: as published]"
)
@click.option(
    "--seeds",
    "seed_count",
    type=click.IntRange(1, 100),
    default=1,
    help="Train every policy from scratch this many times, and report the spread.",
)
@click.option(
    "--converge",
    is_flag=True,
    help="Train every policy from scratch, doubling --steps while validation accuracy improves.",
)
@options.houses
@options.episodes
@options.seed
@options.weights
@options.workers
@options.device
@options.as_json
def reproduce(
    tables: Sequence[str],
    out: Path | None,
    quick: bool,
    brief: bool,
    retrain: bool,
    steps: int | None,
    seed_count: int,
    converge: bool,
    houses: Sequence[str],
    episodes: int,
    seed: int,
    weights: Path | None,
    workers: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Train missing policies, evaluate, and write the paper's TABLES (or all) and figures.

    The tables are comparison, rooms, observation, ablation, variants, fragments and protocol.
    """
    from eqa_lab.distributed import get_rank, join_process_group
    from eqa_lab.evaluation.config import EvaluationConfig
    from eqa_lab.evaluation.house_sources import resolve_houses
    from eqa_lab.paper.experiments import select_tables
    from eqa_lab.paper.reproduce import reproduce_paper
    from eqa_lab.paper.seeds import reproduce_with_seeds

    if quick:
        steps, episodes = steps or QUICK_STEPS, min(episodes, QUICK_EPISODES)
    out, selected = out or Path("runs", "quick" if quick else "paper"), select_tables(tables, brief)
    with join_process_group(device) as device:
        config = EvaluationConfig(
            resolve_houses(houses), START_MODES[1], episodes, seed, weights, device
        )
        if has_seeds := seed_count > 1 or converge:
            results = reproduce_with_seeds(
                out, config, selected, seed_count, converge, steps, workers
            )
        else:
            results = reproduce_paper(out, config, selected, steps, retrain, workers)
        if get_rank() == 0:
            result = {"weights": str(out), "files": sorted(map(str, results.iterdir()))}
            table_path = results / ("seeds.md" if has_seeds else "tables.md")
            options.print_result(result, [f"Done. The tables are in {table_path}"], as_json)
