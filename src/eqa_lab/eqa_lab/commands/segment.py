"""`eqa segment`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from eqa_core.labels import CLASSES
from eqa_core.profile import Profile
from eqa_lab.commands import options, recording_options


@click.command()
@click.argument("paths", nargs=-1, required=True, type=recording_options.INPUT_PATH)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory for each frame's overlay and PNG of class indices.",
)
@click.option(
    "--stride", type=click.IntRange(1), default=1, help="Use every Nth frame of a video or bag."
)
@options.single_pass
@recording_options.add_recording_options
@options.add_profile_options("pretrained")
@options.weights
@options.device
@options.as_json
def segment(
    paths: Sequence[Path],
    out: Path,
    stride: int,
    single_pass: bool,
    profile: Profile,
    weights: Path | None,
    device: str,
    as_json: bool,
    **source_values: Any,
) -> None:
    """Show the classes that the robot perceives in images, a video or a ROS bag."""
    from eqa_lab.segmentation import check_output_directory, write_segmentations
    from eqa_lab.source_listing import list_sources
    from eqa_perception.backends import load_map_perception
    from eqa_perception.devices import select_device
    from eqa_perception.photo_segmentation import load_photo_perception

    log = recording_options.ReadingLog()
    source_options = recording_options.parse_recording_options(source_values, log)
    sources = list_sources(paths, source_options)
    check_output_directory(out, [file for source in sources for file in source.files])
    profile = recording_options.select_map_profile(profile, paths, source_options)
    arguments = profile, weights, select_device(device)
    model = load_map_perception(*arguments)
    photo_model = model if single_pass else load_photo_perception(*arguments)
    frames = write_segmentations(model, photo_model, sources, source_options, out, stride)
    lines = [
        f"{frame['overlay']}: {frame['room'] or 'unknown room'}; "
        f"{', '.join(frame['objects']) or 'no objects'}"
        for frame in frames
    ]
    options.print_result({"classes": CLASSES, "frames": frames, **log.serialize()}, lines, as_json)
