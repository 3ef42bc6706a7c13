"""`eqa ask`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from eqa_core import EqaError
from eqa_lab.commands import options
from eqa_lab.commands.answer_output import print_answer, serialize_answer

CONNECT_OPTIONS = {"question", "connect", "namespace", "as_json"}


@click.command(cls=options.MultiPathCommand)
@click.argument("question", nargs=-1)
@click.option(
    "--house", help="A seed or a path (see `eqa house -h`). By default, one that can answer."
)
@options.navigator
@options.map_file
@options.start
@options.seed
@options.add_simulation_options
@options.add_hardware_options
@options.weights
@options.device
@click.option("--ros", is_flag=True, help="Run the episode through the three ROS nodes.")
@click.option("--connect", is_flag=True, help="Ask a stack that is already running.")
@options.namespace
@options.report
@click.option(
    "--animation",
    type=options.OUTPUT_FILE,
    callback=options.require_suffix(".gif"),
    help="Write a GIF.",
)
@click.option(
    "--record", type=click.Path(path_type=Path), help="Write a bag: a new directory, or FILE.mcap."
)
@options.as_json
def ask(
    question: Sequence[str],
    connect: bool,
    namespace: str,
    report: Path | None,
    animation: Path | None,
    record: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Send the robot to answer QUESTION, or one that the house can answer.

    QUESTION can also be a command, such as "go to the kitchen".
    """
    text = " ".join(question) if question else None
    if connect:
        _ask_running_stack(text, namespace, as_json)
        return
    if namespace:
        raise EqaError("--namespace names a running stack, so it requires --connect.")
    _check_output_paths(report, animation, record)
    if (map_file := settings["map_file"]) and map_file.resolve() in (
        path.resolve() for path in (report, animation, record) if path
    ):
        raise EqaError(f"--map {map_file} is also another output. Use two paths.")
    if text is not None:
        from eqa_core.requests import read_request

        read_request(settings["profile"], text)  # reject the question before the slow imports

    from eqa_lab.episode_recording import record_episode

    settings = options.parse_simulation_options(settings)
    recording = record_episode(question=text, masks=bool(report or animation or record), **settings)
    actions = [step.decision.action for step in recording.steps]
    result = serialize_answer(recording.question.text, recording.answer, actions)
    if recording.map_warning:
        result["message"] = f"{result['message']} {recording.map_warning}".strip()
    print_answer(
        result | {"truth": recording.truth or None, "house": recording.house.name}, as_json
    )
    if record:  # first, because the other outputs may be inside the bag's directory
        from eqa_lab.report.bag import write_bag

        height, width, _ = recording.steps[0].rgb.shape  # of the level view
        write_bag(recording, replace(settings["worlds"].camera, width=width, height=height), record)
    if report:
        from eqa_lab.report.page import write_report

        write_report(recording, report)
    if animation:
        from eqa_lab.report.animation import write_animation

        write_animation(recording, animation)
    for path in filter(None, (report, animation, record)):
        click.echo(f"Wrote {path}", err=True)


def _check_output_paths(report: Path | None, animation: Path | None, record: Path | None) -> None:
    if report or animation:
        from eqa_lab.report.provenance import check_animation_path, check_report_path

        if report:
            check_report_path(report)
        if animation:
            check_animation_path(animation)
    if record:
        from eqa_lab.report.bag import check_bag_path

        check_bag_path(record)


def _ask_running_stack(text: str | None, namespace: str, as_json: bool) -> None:
    context = click.get_current_context()
    for name in sorted(context.params.keys() - CONNECT_OPTIONS):
        if context.get_parameter_source(name) != ParameterSource.DEFAULT:
            option = name.removesuffix("_file").replace("_", "-")
            raise EqaError(
                f"--{option} cannot be combined with --connect: the stack has its own settings."
            )
    if text is None:
        raise EqaError('--connect needs a question, such as "what color is the sofa?".')

    from eqa_lab.ros import ask_running_stack

    reply = ask_running_stack(text, namespace)
    print_answer(serialize_answer(reply.question, reply.answer, reply.actions), as_json)
