"""The options and number format that `eqa eval` and `eqa perception` share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eqa_core import EqaError
from eqa_lab.commands import options

if TYPE_CHECKING:
    from eqa_lab.evaluation.config import EvaluationConfig


def add_evaluation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the options that `eqa eval` and `eqa perception` share."""
    decorators: list[Callable[..., Any]] = [
        options.houses,
        click.option(
            "--dataset",
            type=options.INPUT_FILE,
            help="Output of `eqa dataset`, or an eqa_v1.json in the directory of its houses.",
        ),
        click.option(
            "--split", default="test", help="For an eqa_v1.json or ADE20K: train, val or test."
        ),
        options.episodes,
        options.workers,
        options.seed,
        options.add_simulation_options,
        options.weights,
        options.device,
        options.as_json,
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def create_config(
    houses: Sequence[str], dataset: Path | None, split: str, **settings: Any
) -> "EvaluationConfig":
    """Return the configuration that the options of `add_evaluation_options` define."""
    from eqa_lab.evaluation.config import EvaluationConfig
    from eqa_lab.evaluation.house_sources import read_questions, resolve_houses

    settings = options.parse_simulation_options(settings)
    if dataset is None:
        return EvaluationConfig(resolve_houses(houses), **settings)
    stored = options.read_stored_houses(dataset)
    defined_by_file = ("variant", "houses", "step", "split") if stored else ("variant",)
    if conflicting := options.get_explicit_options(*defined_by_file):
        raise EqaError(
            f"{conflicting[0]} cannot be combined with --dataset {dataset.name}: "
            "the file defines the episodes."
        )
    if stored:
        starts = [episode.start for house in stored for episode in house.episodes]
        if settings["start"] not in starts:
            raise EqaError(
                f"{dataset.name} has no episode for --start {settings['start']}. "
                f"Use --start {starts[0]!s:.20}."
            )
        if not options.get_explicit_options("episodes"):
            settings["episodes"] = len(starts)
        return EvaluationConfig(stored, **settings)
    available = resolve_houses(
        houses if options.get_explicit_options("houses") else [str(dataset.parent)]
    )
    questions, unsupported_count, missing = read_questions(dataset, split.lower(), available)
    if unsupported_count:
        click.echo(
            f"Skipping {unsupported_count} questions with unknown objects or rooms.", err=True
        )
    if missing:
        click.echo(f"Skipping missing houses: {', '.join(missing)}", err=True)
    return EvaluationConfig(list(questions), questions=questions, **settings)


def format_number(value: float | None) -> str:
    """Return `value` with three decimals, or none from 100 up; "-" for None."""
    return "-" if value is None else f"{value:.{3 if abs(value) < 100 else 0}f}"
