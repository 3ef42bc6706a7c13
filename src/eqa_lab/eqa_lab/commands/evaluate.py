"""`eqa eval`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from eqa_core import EqaError
from eqa_lab.commands import options
from eqa_lab.commands.evaluation_options import add_evaluation_options, create_config, format_number


@click.command("eval", cls=options.MultiPathCommand)
@options.navigator
@options.start
@click.option("--controls", is_flag=True, help="Run every control on the same episodes too.")
@options.variant
@options.step
@click.option(
    "--warm", is_flag=True, help="Warm start: replay the expert's route up to the start pose."
)
@click.option(
    "--last-frames",
    is_flag=True,
    help="Answer from only the expert's final frames, as in the paper.",
)
@click.option("--absent", is_flag=True, help="Ask about absent objects; implies --start anywhere.")
@click.option(
    "--by-name",
    is_flag=True,
    help="Search by name for objects outside the known classes; implies --start anywhere.",
)
@click.option(
    "--follow-up", is_flag=True, help="Ask five consecutive questions; implies --start anywhere."
)
@click.option(
    "--counts", is_flag=True, help="Ask count and existence questions; implies --start anywhere."
)
@click.option(
    "--changes",
    is_flag=True,
    help="Ask again after an object is repainted, moved or removed; implies --start anywhere.",
)
@click.option(
    "--episodes-file",
    type=options.OUTPUT_FILE,
    callback=options.require_suffix(".jsonl"),
    help="Write one JSON line per episode, for `eqa compare`. An interrupted run resumes from it.",
)
@options.add_hardware_options
@add_evaluation_options
def evaluate(
    navigator: str,
    controls: bool,
    absent: bool,
    by_name: bool,
    follow_up: bool,
    counts: bool,
    changes: bool,
    episodes_file: Path | None,
    workers: int | None,
    device: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Evaluate a navigator, with 95% intervals over houses."""
    from eqa_lab.agents import CONTROLS, get_agent_navigator_class
    from eqa_lab.distributed import get_rank, join_process_group
    from eqa_lab.evaluation import navigation, search_tasks
    from eqa_lab.evaluation.episode_files import check_episodes_path

    builds_map = get_agent_navigator_class(navigator).builds_map
    compared = [*CONTROLS, *(["frontier"] if builds_map else [])] if controls else []
    names = list(dict.fromkeys([navigator, *compared]))
    tasks = [
        (option, task)
        for option, is_selected, task in (
            ("--absent", absent, search_tasks.evaluate_absent_targets),
            ("--by-name", by_name, search_tasks.evaluate_named_targets),
            ("--follow-up", follow_up, search_tasks.evaluate_follow_ups),
            ("--counts", counts, search_tasks.evaluate_house_questions),
            ("--changes", changes, search_tasks.evaluate_changes),
        )
        if is_selected
    ]
    if tasks:
        if len(tasks) > 1 or controls:
            raise EqaError(
                "--absent, --by-name, --follow-up, --counts, --changes and --controls "
                "are mutually exclusive."
            )
        if not builds_map:
            raise EqaError(
                f"{tasks[0][0]} requires a navigator that builds a map, such as "
                f"pemr-map or frontier; got --navigator {navigator}."
            )
        if episodes_file:
            raise EqaError(f"--episodes-file cannot be combined with {tasks[0][0]}.")
        settings["start"] = "anywhere"
    if episodes_file:
        check_episodes_path(episodes_file)
    sensors = settings["sensors"]
    with join_process_group(device) as device:
        config = create_config(device=device, **settings)
        if tasks:
            results = {navigator: tasks[0][1](config, navigator, workers)}
        else:
            results = navigation.evaluate_navigators(config, names, workers, episodes_file)
        if get_rank() > 0:
            return
    result = {
        "navigator": navigator,
        "start": settings["start"],
        "sensors": sensors,
        **results[navigator],
    }
    if controls:
        result["controls"] = {name: results[name] for name in compared}
    options.print_result(result, format_table(results), as_json)


def format_table(results: dict[str, dict[str, Any]]) -> Iterator[str]:
    (name, first), *others = results.items()
    yield f"{first['episodes']} episodes in {first['houses']} houses"
    yield f"{'':<19}{name:>9}{'95% interval':>20}" + "".join(f"{n:>10}" for n, _ in others)
    for key, value in first.items():
        if value is None or isinstance(value, float):
            interval = " to ".join(map(format_number, first["intervals"].get(key, ())))
            compared = "".join(f"{format_number(other[key]):>10}" for _, other in others)
            yield f"{key:<19}{format_number(value):>9}{interval:>20}{compared}"
    for cause, fraction in first.get("failures", {}).items():
        yield f"{'failed: ' + cause:<20}{format_number(fraction):>8}"
