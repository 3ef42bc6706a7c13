"""`eqa perception`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from eqa_core import EqaError
from eqa_lab.commands import options
from eqa_lab.commands.evaluation_options import add_evaluation_options, create_config, format_number


@click.command(cls=options.MultiPathCommand)
@click.option(
    "--photos",
    metavar="DIRECTORY",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Score these labelled photos instead of renders. The profile defaults to pretrained.",
)
@options.single_pass
@add_evaluation_options
def perception(
    photos: Path | None,
    single_pass: bool,
    workers: int | None,
    device: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Measure segmentation, depth and path masks on expert routes, or segmentation on --photos."""
    if photos:
        _score_photos(photos, single_pass, device, as_json, settings)
        return

    from eqa_lab.distributed import get_rank, join_process_group
    from eqa_lab.evaluation.perception import evaluate_perception

    with join_process_group(device) as device:
        config = create_config(start="50", device=device, **settings)
        result: dict[str, Any] = evaluate_perception(config, workers)
        if get_rank() > 0:
            return
    rows = {**result, **{f"  {name}": iou for name, iou in result["iou_by_class"].items()}}
    lines = [
        f"{key:<22}{'' if isinstance(v, dict) else format_number(v)}" for key, v in rows.items()
    ]
    options.print_result(result, lines, as_json)


def _score_photos(
    directory: Path, single_pass: bool, device: str, as_json: bool, settings: dict[str, Any]
) -> None:
    from eqa_lab.evaluation.labelled_photos import list_labelled_photos
    from eqa_lab.evaluation.photo_perception import evaluate_photos
    from eqa_perception.backends import load_map_perception
    from eqa_perception.devices import select_device
    from eqa_perception.photo_segmentation import load_photo_perception

    render_options = [name for name in settings if name not in ("profile", "weights", "split")]
    if conflicting := options.get_explicit_options(*render_options):
        raise EqaError(
            f"{conflicting[0].replace('_', '-')} applies to renders, so it cannot be combined "
            "with --photos."
        )
    photos = list_labelled_photos(directory, settings["split"].lower())
    profile = settings["profile"]
    if not options.is_profile_named():
        profile = replace(profile, profile="pretrained")
    load_model = load_map_perception if single_pass else load_photo_perception
    model = load_model(profile, settings["weights"], select_device(device))
    result = evaluate_photos(model, photos)
    lines = [f"{key:<22}{format_number(v)}" for key, v in result.items() if key != "by_class"]
    for name, row in result["by_class"].items():
        errors = ", ".join(f"{count} as {label}" for label, count in row["errors"].items())
        lines.append(f"  {name:<20}{row['accuracy']:.3f} of {row['objects']:<6}{errors}".rstrip())
    options.print_result(result, lines, as_json)
