"""`eqa localization`."""

from collections.abc import Sequence
from typing import Any

import click

from eqa_core import EqaError
from eqa_lab.commands import options


@click.command(cls=options.MultiPathCommand)
@options.houses
@click.option("--tour-actions", type=click.IntRange(1, 100_000), default=3000, help="Per house.")
@click.option("--trials", type=click.IntRange(1, 1000), default=5, help="Of each kind, per house.")
@options.add_simulation_options
@options.add_hardware_options
@options.workers
@options.seed
@options.weights
@options.device
@options.as_json
def localization(
    houses: Sequence[str],
    tour_actions: int,
    trials: int,
    workers: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Measure drift on a tour of each house, and relocalisation on the map that it leaves."""
    from eqa_lab.evaluation.config import EvaluationConfig
    from eqa_lab.evaluation.house_sources import resolve_houses
    from eqa_lab.evaluation.localization import evaluate_localization

    sources, settings = resolve_houses(houses), options.parse_simulation_options(settings)
    if len(sources) < 2 or len(set(sources)) < len(sources):
        raise EqaError("--houses must name two or more houses, each once: maps are swapped.")
    if settings["driving"].continuous:
        raise EqaError("eqa localization drives by discrete actions. Omit --continuous.")
    config = EvaluationConfig(sources, "anywhere", trials * len(sources), **settings)
    result = evaluate_localization(config, tour_actions, trials, workers)
    lines = [
        f"{name:<32}{'-' if value is None else format(value, '.3g'):>8}"
        for name, value in result.items()
        if name != "intervals"
    ]
    options.print_result(result, lines, as_json)
