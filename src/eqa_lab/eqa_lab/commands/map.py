"""`eqa map`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from eqa_core import EqaError
from eqa_core.files import refuse_overwrite
from eqa_core.profile import Profile
from eqa_lab.commands import options, recording_options


@click.command("map")
@click.argument("paths", nargs=-1, required=True, type=recording_options.INPUT_PATH)
@click.option("--out", required=True, type=options.OUTPUT_FILE, help="The map file to write.")
@recording_options.add_recording_options
@options.add_profile_options("pretrained")
@options.weights
@options.device
@options.as_json
def map_recording(
    paths: Sequence[Path],
    out: Path,
    profile: Profile,
    weights: Path | None,
    device: str,
    as_json: bool,
    **source_values: Any,
) -> None:
    """Build a map from a ROS bag, a video or consecutive images, for `--map` or a robot."""
    from eqa_core.map_lock import lock_map_file
    from eqa_core.stored_map import write_map
    from eqa_lab.map_formats import serialize_map

    refuse_overwrite(out, _is_recording_map, "eqa map", paths)
    log = recording_options.ReadingLog()
    source_options = recording_options.parse_recording_options(source_values, log)
    profile = recording_options.select_map_profile(profile, paths, source_options)

    from eqa_lab.recording_map import build_map

    with lock_map_file(out) as target:
        stored = build_map(paths, source_options, profile, weights, device)
        refuse_overwrite(out, _is_recording_map, "eqa map")  # a robot may have written it since
        write_map(stored, target)
    result = {"file": str(out), "keyframes": len(stored.route)}
    result |= serialize_map(stored) | log.serialize()
    options.print_result(
        result, _format_lines(result, f"Keyframes: {len(stored.route)}, rooms"), as_json
    )
    click.echo(f"Wrote {out}", err=True)


@click.command("export")
@click.argument("map_file", type=options.INPUT_FILE)
@click.option(
    "--out",
    multiple=True,
    type=options.OUTPUT_FILE,
    help="FILE.yaml for Nav2, with FILE.pgm; or FILE.json for the rooms and objects. Repeatable.",
)
@options.as_json
def export(map_file: Path, out: Sequence[Path], as_json: bool) -> None:
    """List the rooms and objects of MAP_FILE, and write it in other formats."""
    from eqa_core.stored_map import read_map
    from eqa_lab.map_formats import NAV2_SUFFIXES, export_map, serialize_map

    for path in out:
        if path.suffix.lower() not in (*NAV2_SUFFIXES, ".json"):
            raise EqaError(f"{path} must end in .yaml or .json.")
    stored = read_map(map_file)
    written = export_map(stored, out, map_file)
    result = serialize_map(stored) | {"files": list(map(str, written))}
    options.print_result(result, _format_lines(result), as_json)
    for path in written:
        click.echo(f"Wrote {path}", err=True)


def _is_recording_map(path: Path) -> bool:
    """A map that a robot has updated is not. Raise EqaError for a damaged or newer one."""
    from eqa_core.stored_map import is_map_file, read_map

    return is_map_file(path) and read_map(path).updated_at is None


def _format_lines(result: dict[str, Any], prefix: str = "Rooms") -> Iterator[str]:
    rooms, objects = result["rooms"], result["objects"]
    yield f"{prefix}: {len(rooms)}, objects: {len(objects)}"
    for room in sorted({entry["room"] for entry in objects} | {entry["type"] for entry in rooms}):
        counts = Counter(
            f"{entry['color']} {entry['label']}" for entry in objects if entry["room"] == room
        )
        names = [name if count == 1 else f"{count} x {name}" for name, count in counts.items()]
        text = f"{room}: {', '.join(names) or 'no objects'}"
        yield click.wrap_text(text, 100, subsequent_indent="    ")
