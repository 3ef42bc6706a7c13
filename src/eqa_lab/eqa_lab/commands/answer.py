"""`eqa answer`."""

import atexit
import gc
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eqa_core import EqaError
from eqa_core.profile import Profile
from eqa_core.question import AnyQuestion, FreeQuestion, TourQuestion, parse
from eqa_lab.commands import options, recording_options
from eqa_lab.commands.answer_output import print_answer, serialize_answer

if TYPE_CHECKING:
    from eqa_core.results import Answer
    from eqa_lab.frame_selection import FrameOrigin
    from eqa_lab.report.recording import AnswerRecording
    from eqa_lab.source_options import SourceOptions
    from eqa_lab.stored_map_answering import StoredMapAnswerer

STANDARD_INPUT = "-"


@click.command(cls=options.MultiPathCommand)
@click.argument("question")
@click.argument("paths", nargs=-1, type=recording_options.INPUT_PATH)
@click.option("--map", "map_file", type=options.INPUT_FILE, help="A map file, instead of PATHS.")
@click.option(
    "--search-keyframes/--no-search-keyframes",
    default=True,
    help="With --map: search its images for an object that it does not list. Takes seconds.",
)
@options.report
@recording_options.add_recording_options
@options.add_profile_options("pretrained")
@options.weights
@options.device
@options.as_json
def answer(
    question: str,
    paths: Sequence[Path],
    map_file: Path | None,
    search_keyframes: bool,
    report: Path | None,
    profile: Profile,
    weights: Path | None,
    device: str,
    as_json: bool,
    **source_values: Any,
) -> None:
    """Answer QUESTION from photos, videos, ROS bags, directories of them, or a map.

    With --map, a QUESTION of - answers each line of standard input.
    """
    if bool(paths) == bool(map_file):
        raise EqaError("Give exactly one source: the PATHS of a recording, or --map FILE.")
    if map_file and (names := options.get_explicit_options(*source_values)):
        option = names[0].replace("_", "-")
        raise EqaError(f"{option} cannot be combined with --map. Give it to `eqa map`.")
    if question == STANDARD_INPUT and (report or not map_file):
        raise EqaError("Questions on standard input require --map, and exclude --report.")
    if question != STANDARD_INPUT:
        profile.read(question)  # reject the question before the slow imports
    if report:
        from eqa_lab.report.provenance import check_report_path

        check_report_path(report, [map_file] if map_file else paths)
    command = _AnswerCommand(profile, weights, device, report, as_json)
    if not map_file:
        source_options = recording_options.parse_recording_options(source_values, command.log)
        command.answer_from_recording(question, paths, source_options)
    elif question == STANDARD_INPUT:
        command.answer_lines(command.open_map(map_file, search_keyframes))
    else:
        command.answer_from_map(question, command.open_map(map_file, search_keyframes))


@dataclass
class _AnswerCommand:
    profile: Profile
    weights: Path | None
    device: str
    report: Path | None
    as_json: bool
    log: recording_options.ReadingLog = field(default_factory=recording_options.ReadingLog)

    def open_map(self, path: Path, search_keyframes: bool) -> "StoredMapAnswerer":
        from eqa_core.stored_map import read_map
        from eqa_lab.stored_map_answering import StoredMapAnswerer

        atexit.register(gc.freeze)  # the final collection would take a tenth of the command's time
        stored, profile = read_map(path), self.profile
        if stored.profile and not options.is_profile_named():
            profile = replace(profile, profile=stored.profile)
        return StoredMapAnswerer(stored, profile, self.weights, self.device, search_keyframes)

    def answer_lines(self, answerer: "StoredMapAnswerer") -> None:
        """Answer each line of standard input. Exit with status 2 afterwards if one was refused."""
        has_error = False
        for text in filter(None, map(str.strip, click.open_file("-", errors="replace"))):
            try:
                self.answer_from_map(text, answerer)
            except EqaError as error:
                has_error = True
                click.echo(f"Error: {error}", err=True)
                if self.as_json:
                    click.echo(json.dumps({"question": text, "error": str(error)}))
        if has_error:
            sys.exit(2)

    def answer_from_map(self, text: str, answerer: "StoredMapAnswerer") -> None:
        question = answerer.profile.read(text)
        self._write_map_answer(question, answerer.answer(question), answerer)

    def answer_from_recording(
        self, text: str, paths: Sequence[Path], source_options: "SourceOptions"
    ) -> None:
        """Answer from the recording's map, and from its frames if there is none or it fails."""
        from eqa_core.camera import Camera
        from eqa_lab.frame_selection import select_frames
        from eqa_lab.frame_sources import has_odometry
        from eqa_lab.source_listing import SourceKind, list_source_kinds
        from eqa_lab.stored_map_answering import StoredMapAnswerer, has_graph_target, is_undetected

        parsed, profile, kinds = parse(text, anything=True), self.profile, list_source_kinds(paths)
        are_bags = kinds == {SourceKind.BAG}
        if isinstance(parsed, TourQuestion) or (are_bags and not isinstance(parsed, FreeQuestion)):
            profile = recording_options.select_map_profile(profile, paths, source_options)
        question, models = profile.read(text), (profile, self.weights, self.device)
        has_poses, answerer = are_bags and has_odometry(paths, source_options), None
        if (has_poses and has_graph_target(question)) or _needs_map(
            question, profile, SourceKind.PHOTO in kinds
        ):
            from eqa_lab.recording_map import build_map

            answerer = StoredMapAnswerer(build_map(paths, source_options, *models), *models)
            map_result = answerer.answer_from_graph(question)
            if not answerer.needs_image_search(question, map_result):
                self._write_map_answer(question, map_result, answerer)
                return
        elif SourceKind.BAG in kinds and not has_poses:
            cause = "it has no odometry" if are_bags else "photos or videos are given with it"
            source_options.warn(f"Only the bag's colour frames are used, because {cause}.")
        frames = select_frames(paths, source_options)

        from eqa_lab.offline_answering import answer_from_frames, record_frames_answer

        result = answer_from_frames(question, frames, *models)
        if answerer and is_undetected(question, result):
            self._write_map_answer(question, map_result, answerer)
            return
        self._print_answer(question, result, frames.origins)
        if self.report:
            height = source_options.camera.camera_height or Camera.mount_height
            recording = record_frames_answer(question, result, frames, height, *models)
            _write_report(recording, self.report)

    def _write_map_answer(
        self, question: AnyQuestion, result: "Answer", answerer: "StoredMapAnswerer"
    ) -> None:
        self._print_answer(question, result)
        if self.report:
            from eqa_lab.offline_answering import record_map_answer

            models = answerer.profile, self.weights, self.device
            recording = record_map_answer(question, result, answerer.stored, *models)
            _write_report(recording, self.report)

    def _print_answer(
        self, question: AnyQuestion, answer: "Answer", origins: Sequence["FrameOrigin"] = ()
    ) -> None:
        result = serialize_answer(question.text, answer) | self.log.serialize()
        result["message"] = f"{result['message']} {self.log.summarize_skipped()}".strip()
        seen: dict[str, None] = {}
        for entry in result["evidence"]:
            if origins and entry["frame"] is not None:
                origin = origins[entry["frame"]]
                entry.update(file=str(origin.path), seconds=origin.seconds)
                seen[str(origin)] = None
        print_answer(result, self.as_json)
        if seen and not self.as_json:
            click.echo(f"{'Seen in:':<10}{', '.join(seen)}")


def _needs_map(question: AnyQuestion, profile: Profile, has_photos: bool) -> bool:
    """Return whether frames without poses are mapped. One kind of object is left to a detector."""
    if not profile.pretrained:
        return isinstance(question, TourQuestion | FreeQuestion)
    return (
        not has_photos
        and isinstance(question, TourQuestion)
        and bool(question.room or question.free.form == "other")
    )


def _write_report(recording: "AnswerRecording", path: Path) -> None:
    from eqa_lab.report.page import write_report

    write_report(recording, path)
    click.echo(f"Wrote {path}", err=True)
