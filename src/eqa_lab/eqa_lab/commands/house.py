"""`eqa house`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eqa_lab.commands import options

if TYPE_CHECKING:
    from eqa_sim_bridge.houses.model import House


@click.command(cls=options.MultiPathCommand)
@click.argument("source", metavar="HOUSE")
@options.furniture
@click.option("--picture", type=options.OUTPUT_FILE, help="Draw the floor plan to this PNG file.")
@click.option(
    "--export",
    type=click.Path(file_okay=False, path_type=Path),
    help="Add it to this directory in SUNCG's layout, with House3D's tables and eqa_v1.json.",
)
@options.as_json
def house(
    source: str,
    furniture: tuple[Path, ...],
    picture: Path | None,
    export: Path | None,
    as_json: bool,
) -> None:
    """List the rooms, objects and questions of HOUSE.

    HOUSE is a seed, a ProcTHOR .json file, a Sweet Home 3D .sh3d file, a glTF scene (.glb, .gltf),
    a Gazebo world (.world, .sdf) or a SUNCG house directory.
    Add #LEVEL for another level: "home.sh3d#1st floor".
    """
    from eqa_sim_bridge.houses.sources import load_house
    from eqa_sim_bridge.world import WorldOptions

    if picture:
        from eqa_lab.report.floor_plan import check_image_path, write_floor_plan

        check_image_path(picture)
    loaded_house = load_house(source, WorldOptions(furniture=furniture).load_furniture_library())
    result = _serialize_house(loaded_house)
    if export:
        from eqa_core.answer_prior import load_answer_prior
        from eqa_sim_bridge.episodes import list_balanced_qa_pairs
        from eqa_sim_bridge.formats.eqa_v1 import export_house_with_questions

        qa_pairs = list_balanced_qa_pairs(loaded_house, load_answer_prior())
        directory = export_house_with_questions(loaded_house, qa_pairs, export, source)
        result["exported"] = str(directory)
        click.echo(f"Wrote {result['exported']}", err=True)
    if picture:
        write_floor_plan(loaded_house, picture)
    options.print_result(result, _format_lines(result), as_json)


def _serialize_house(house: "House") -> dict[str, Any]:
    from eqa_core.labels import OBJECTS, UNKNOWN_OBJECT
    from eqa_sim_bridge.houses.model import UNKNOWN_ROOM
    from eqa_sim_bridge.question_generation import (
        find_ambiguity,
        list_candidate_qa_pairs,
        list_qa_pairs,
    )

    return {
        "house": house.name,
        "rooms": [
            {"type": room.kind, "name": room.name, "outline": room.outline.tolist()}
            for room in house.rooms
        ],
        "objects": [
            {
                "class": instance.label,
                "name": instance.name,
                "color": instance.color,
                "room": instance.room,
                "box": instance.box.tolist(),
            }
            for instance in house.instances
            if instance.label in OBJECTS
        ],
        "questions": [
            {
                "question": qa_pair.question.text,
                "kind": qa_pair.question.kind,
                "answer": qa_pair.answer,
            }
            for qa_pair in list_qa_pairs(house)
        ],
        "ambiguous_questions": [
            {"question": qa_pair.question.text, "cause": cause}
            for qa_pair in list_candidate_qa_pairs(house)
            if (cause := find_ambiguity(house, qa_pair))
        ],
        "unrecognised": {
            "objects": [
                instance.name for instance in house.instances if instance.label == UNKNOWN_OBJECT
            ],
            "rooms": [room.name for room in house.rooms if room.kind == UNKNOWN_ROOM],
        },
        "notes": list(house.notes),
    }


def _format_lines(result: dict[str, Any]) -> Iterator[str]:
    def append_name(text: str, name: str) -> str:
        return f"{text} ({name!r})" if name else text

    def format_list(heading: str, items: list[str]) -> str:
        counted = [
            item if count == 1 else f"{count} x {item}" for item, count in Counter(items).items()
        ]
        return click.wrap_text(f"{heading}: {', '.join(counted)}", 100, subsequent_indent="    ")

    for index, room in enumerate(result["rooms"]):
        descriptions = [
            append_name(f"{entry['color'] or 'multicoloured'} {entry['class']}", entry["name"])
            for entry in result["objects"]
            if entry["room"] == index
        ]
        yield format_list(append_name(room["type"], room["name"]), descriptions)
    yield ""
    for qa_pair in result["questions"]:
        yield f"{qa_pair['question']:<70}{qa_pair['answer']}"
    if causes := [entry["cause"] for entry in result["ambiguous_questions"]]:
        yield "\n" + format_list("Questions omitted for an ambiguous name", causes)
    for kind, names in result["unrecognised"].items():
        if names:
            yield "\n" + format_list(f"Unrecognised {kind}", [repr(name) for name in names])
    if result["notes"]:
        yield from ("", *result["notes"])
