"""`eqa calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from eqa_core import EqaError
from eqa_lab.commands import options


@click.command(cls=options.MultiPathCommand)
@options.houses
@click.option("--questions", type=click.IntRange(10, 1000), default=50, help="Per house.")
@click.option(
    "--out",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The weights directory whose calibration.json receives this profile's fit.",
)
@options.add_simulation_options
@options.add_hardware_options
@options.workers
@options.seed
@options.weights
@options.device
@options.as_json
def calibrate(
    houses: Sequence[str],
    questions: int,
    out: Path,
    workers: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit a profile's confidences to its accuracy in --houses, which must not be test houses."""
    if not options.get_explicit_options("houses"):
        raise EqaError("Name the validation houses, as in --houses 1000000:1000020.")

    from eqa_core.calibration import load_calibration
    from eqa_lab.evaluation import calibration
    from eqa_lab.evaluation.config import EvaluationConfig
    from eqa_lab.evaluation.house_sources import resolve_houses

    stored, sources = load_calibration(out), resolve_houses(houses)
    settings = options.parse_simulation_options(settings)
    config = EvaluationConfig(sources, "anywhere", questions * len(sources), **settings)
    samples = calibration.collect_samples(config, workers)
    fitted = stored.profiles[config.profile.profile] = calibration.fit_calibration(samples)
    stored.save(out)
    kinds = calibration.summarize_calibration(samples, fitted)
    lines = [
        f"{'':<14}{'samples':>8}{'accuracy':>10}{'ece before':>12}{'ece after':>11}",
        *(
            "{:<14}{:>8}{:>10.3f}{:>12.3f}{:>11.3f}".format(k, *v.values())
            for k, v in kinds.items()
        ),
        f"Answers with a confidence below {fitted.min_confidence} are given as guesses.",
    ]
    options.print_result({"kinds": kinds, "min_confidence": fitted.min_confidence}, lines, as_json)
