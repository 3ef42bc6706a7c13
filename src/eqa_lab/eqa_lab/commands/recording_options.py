"""The options with which `eqa answer` and `eqa map` read a recording."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eqa_core.profile import SIM_PROFILE, Profile
from eqa_lab.commands import options

if TYPE_CHECKING:
    from eqa_lab.source_options import SkippedInput, SourceOptions

MAX_SUMMARIZED_SKIP_COUNT = 5
INPUT_PATH = click.Path(exists=True, path_type=Path)
_OPTIONS = (
    click.option("--topic", help="A bag's colour topic, if it has several."),
    click.option("--depth-topic", help='A bag\'s depth topic; "" for none. [default: automatic]'),
    click.option("--odom-topic", help='A bag\'s odometry topic; "" for none. [default: automatic]'),
    click.option(
        "--base-frame", help="A bag's frame on the floor. [default: base_footprint or base_link]"
    ),
    click.option(
        "--camera-height",
        type=click.FloatRange(0.05, 2),
        help="Metres above the floor. [default: a bag's transforms, or 1.0]",
    ),
    click.option(
        "--camera-pitch",
        type=click.FloatRange(-0.78, 0.78),
        help="Radians down. Requires --camera-height.",
    ),
    click.option(
        "--camera-fov",
        type=click.FloatRange(0.1, 3),
        help="Horizontal field of view in radians. [default: a bag's CameraInfo]",
    ),
)


class ReadingLog:
    """Collects what the readers report, for a command's result."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.skipped: list[SkippedInput] = []

    def serialize(self) -> dict[str, Any]:
        """Return the JSON keys "skipped" and "warnings". The latter excludes the former."""
        skip_texts = set(map(str, self.skipped))
        return {
            "skipped": [{"file": str(path), "reason": reason} for path, reason in self.skipped],
            "warnings": [text for text in self.warnings if text not in skip_texts],
        }

    def summarize_skipped(self) -> str:
        """Return the sentences that name the skipped input; empty if there is none."""
        texts = [
            f"{path.name}: {reason}" for path, reason in self.skipped[:MAX_SUMMARIZED_SKIP_COUNT]
        ]
        if remaining_count := len(self.skipped) - len(texts):
            texts.append(f"{remaining_count} more are named in the warnings.")
        return " ".join(["Not all input was read.", *texts]) if texts else ""


def add_recording_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `parse_recording_options` reads. Each defaults to None."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def parse_recording_options(values: dict[str, Any], log: ReadingLog) -> "SourceOptions":
    """Return the SourceOptions for the option `values`, which report to stderr and to `log`."""
    from eqa_core.transform_tree import CameraSettings
    from eqa_lab.source_options import SourceOptions, print_warning

    def warn(message: str) -> None:
        if message not in log.warnings:  # a recording may be read twice
            log.warnings.append(message)
            print_warning(message)

    def record_skip(skipped: "SkippedInput") -> None:
        if skipped not in log.skipped:
            log.skipped.append(skipped)

    names = "base_frame", "camera_height", "camera_pitch", "camera_fov"
    camera = CameraSettings(**{name: values[name] for name in names if values[name] is not None})
    topics = values["topic"], values["depth_topic"], values["odom_topic"]
    return SourceOptions(*topics, camera, warn, record_skip)


def select_map_profile(
    profile: Profile, paths: Sequence[Path], source_options: "SourceOptions"
) -> Profile:
    """Return the sim profile for the simulator's renders, unless --profile names one."""
    if options.is_profile_named():
        return profile
    from eqa_lab.frame_sources import has_render_size, read_observations

    silent_options = replace(source_options, depth_topic="", odometry_topic="").without_reports()
    if not has_render_size(next(read_observations(paths, silent_options)).color.pixels):
        return profile
    click.echo("These frames have the size of our renders, so the profile is sim.", err=True)
    return SIM_PROFILE
