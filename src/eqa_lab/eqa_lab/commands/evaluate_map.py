"""`eqa eval-map`."""

from typing import Any

import click

from eqa_core import EqaError
from eqa_core.episode import DEFAULT_NAVIGATOR
from eqa_lab.commands import options
from eqa_lab.commands.evaluate import format_table
from eqa_lab.commands.evaluation_options import add_evaluation_options, create_config


@click.command("eval-map", cls=options.MultiPathCommand)
@click.option("--tours", type=click.IntRange(1, 1000), default=1, help="Tours of each house.")
@click.option(
    "--teleoperate", is_flag=True, help='Drive each tour as a person would, instead of "explore".'
)
@click.option(
    "--kills",
    type=click.IntRange(0, 10_000),
    default=0,
    help="Times per house that a process is killed while it saves the map.",
)
@options.add_hardware_options
@add_evaluation_options
def evaluate_map(
    tours: int, teleoperate: bool, kills: int, workers: int | None, as_json: bool, **settings: Any
) -> None:
    """Evaluate stored maps: their objects and size, and the actions for a question with one."""
    if settings["continuous"]:
        raise EqaError("--continuous cannot be combined with eval-map, which takes discrete steps.")

    from eqa_lab.evaluation.stored_maps import MapProtocol, evaluate_stored_maps

    sensors = settings["sensors"]
    config = create_config(start="anywhere", **settings)
    result = evaluate_stored_maps(config, MapProtocol(tours, teleoperate, kills), workers)
    lines = format_table({DEFAULT_NAVIGATOR: result})
    options.print_result({"sensors": sensors, "tours": tours, **result}, lines, as_json)
