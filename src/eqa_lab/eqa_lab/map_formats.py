"""A stored map in the formats of other programs: Nav2's YAML and PGM, and JSON."""

import json
from collections.abc import Sequence
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml  # type: ignore[import-untyped]

from eqa_core.files import refuse_overwrite, write_atomically
from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.results import MapSnapshot
from eqa_core.scene_graph import NO_INDEX
from eqa_core.stored_map import StoredMap

COMMAND = "eqa export"
NAV2_SUFFIXES = (".yaml", ".yml")
JSON_VERSION = 1
JSON_PREFIX = b'{\n  "eqa_map_export": '
YAML_PREFIX = f"# {COMMAND}\n".encode()
PGM_PREFIX = f"P5\n# {COMMAND}\n".encode()
OCCUPIED_LEVEL = 0
UNKNOWN_LEVEL = 205
FREE_LEVEL = 254
OCCUPIED_THRESHOLD = 0.65
# Just below 1 - UNKNOWN_LEVEL / 255. With map_saver's default of 0.25, unknown cells load as free.
FREE_THRESHOLD = 0.196


def export_map(stored: StoredMap, paths: Sequence[Path], source: Path) -> list[Path]:
    """Write each of `paths` in the format of its suffix, and return the files written.

    Raise EqaError before the first write if one exists and is not an earlier export.
    """
    contents: dict[Path, tuple[bytes, bytes]] = {}  # prefix and content
    for path in paths:
        if path.suffix.lower() in NAV2_SUFFIXES:
            image_path = path.with_suffix(".pgm")
            contents[image_path] = PGM_PREFIX, _encode_pgm(stored.snapshot.cells)
            contents[path] = YAML_PREFIX, _encode_yaml(stored.snapshot, image_path.name)
        else:
            document = {"eqa_map_export": JSON_VERSION, **serialize_map(stored)}
            contents[path] = JSON_PREFIX, f"{json.dumps(document, indent=2)}\n".encode()
    for path, (prefix, _) in contents.items():
        refuse_overwrite(path, partial(_starts_with, prefix), COMMAND, [source])
    for path, (_, content) in contents.items():
        write_atomically(path, content)
    return list(contents)


def serialize_map(stored: StoredMap) -> dict[str, Any]:
    """Return the rooms and the probable objects. Positions are in metres in the map frame."""
    graph = stored.scene_graph
    objects, rooms = graph.objects, graph.rooms

    def round_values(values: Any) -> Any:
        return values.astype(float).round(3).tolist()

    def format_last_seen(index: int) -> str | None:
        if stored.updated_at is None or not len(graph.detections.ages):
            return None
        seconds = max(stored.updated_at - float(graph.detections.ages[index]), 0)
        return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")

    return {
        "profile": stored.profile,
        "rooms": [
            {
                "type": ROOMS[types.argmax()],
                "position": round_values(position),
                "area": round_values(area),
            }
            for types, position, area in zip(rooms.types, rooms.positions, rooms.areas, strict=True)
        ],
        "objects": [
            {
                "label": OBJECTS[objects.classes[index].argmax()],
                "color": COLOR_NAMES[objects.colors[index].argmax()],
                "room": ROOMS[objects.room_types[index].argmax()],
                "room_index": None
                if (room := objects.room_indices[index]) == NO_INDEX
                else int(room),
                "position": round_values(objects.positions[index]),
                "probability": round_values(objects.classes[index].max()),
                "last_seen": format_last_seen(index),
            }
            for index in graph.list_probable_objects()
        ],
    }


def _encode_pgm(cells: np.ndarray) -> bytes:
    """The image's first row has the highest y."""
    levels = np.select([cells < 0, cells == 0], [UNKNOWN_LEVEL, FREE_LEVEL], OCCUPIED_LEVEL)
    header = f"{cells.shape[1]} {cells.shape[0]}\n255\n".encode()
    return PGM_PREFIX + header + levels[::-1].astype(np.uint8).tobytes()


def _encode_yaml(snapshot: MapSnapshot, image_name: str) -> bytes:
    document = {
        "image": image_name,
        "mode": "trinary",
        "resolution": snapshot.resolution,
        "origin": [round(value, 4) for value in snapshot.origin],
        "negate": 0,
        "occupied_thresh": OCCUPIED_THRESHOLD,
        "free_thresh": FREE_THRESHOLD,
    }
    options = {"default_flow_style": None, "sort_keys": False, "allow_unicode": True}
    return YAML_PREFIX + yaml.safe_dump(document, **options).encode()


def _starts_with(prefix: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(prefix)) == prefix
