"""A stored map, and its file: safetensors arrays under a versioned JSON header."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated

import cv2
import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from eqa_core.errors import EqaError
from eqa_core.files import write_atomically
from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.lazy_collections import LazyMapping, LazySequence
from eqa_core.map_encoding import (
    ArrayHeader,
    compress_array,
    decode_image,
    decompress_array,
    encode_image,
)
from eqa_core.motion import Pose
from eqa_core.object_crop import MAX_CROP_COUNT, MAX_CROP_SIDE_PIXELS, ObjectCrop
from eqa_core.question import PREPOSITIONS
from eqa_core.results import MapMarker, MapSnapshot, View
from eqa_core.scene_graph import NO_INDEX, SceneGraph

FORMAT_VERSION = 3  # version 1 has no crops; version 2 has no state and no checksums
FIRST_CHECKSUM_VERSION = 3
HEADER_KEY = "eqa_map"
HEADER_CHECKSUM_KEY = "eqa_map_crc32"
LABELS = OBJECTS, COLOR_NAMES, ROOMS, PREPOSITIONS  # the columns of the scene graph
MAX_FILE_MEGABYTES = 1000
MAX_KEYFRAME_PIXELS = 1024 * 768
MAX_KEYFRAMES = 3000
CACHED_KEYFRAME_COUNT = 128
LAZY_KEY_PREFIXES = "keyframes.", "crops.", "state."  # read on access


@dataclass(frozen=True, eq=False)
class StoredMap:
    """All positions are in the map frame."""

    scene_graph: SceneGraph  # its keyframe indices refer to `keyframes`
    keyframes: Sequence[View]  # oldest first; the file omits their depth
    snapshot: MapSnapshot
    route: tuple[Pose, ...]
    profile: str = ""  # the name of the profile that built it
    # By index into the graph's objects, best first. Their keyframe indices refer to `keyframes`.
    crops: Mapping[int, list[ObjectCrop]] = field(default_factory=dict)
    finder: str = ""  # the model that computed the crops' embeddings
    # The finder's embeddings of common names, with which crops are scored without loading it.
    name_embeddings: Mapping[str, np.ndarray] = field(default_factory=dict)
    # What a navigator resumes from; empty if none can. See `eqa_perception.mapping.map_export`.
    state: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The Unix time, in seconds, to which a robot's map counts its ages. None for a recording.
    updated_at: float | None = None


class _Version(msgspec.Struct):
    version: int


class _CropHeader(msgspec.Struct):
    object_index: int
    keyframe: int
    box: tuple[float, float, float, float]
    score: Annotated[float, msgspec.Meta(gt=0)]


class _Header(_Version):
    profile: str
    labels: tuple[tuple[str, ...], ...]
    resolution: float
    origin: Pose
    markers: tuple[MapMarker, ...]
    route: tuple[Pose, ...]
    keyframes: tuple[tuple[Pose | None, float], ...]  # pose and camera height
    crops: Annotated[tuple[_CropHeader, ...], msgspec.Meta(max_length=MAX_CROP_COUNT)] = ()
    finder: str = ""
    embedded_names: tuple[str, ...] = ()  # the rows of the array "name_embeddings"
    state: dict[str, ArrayHeader] = {}  # of the arrays "state.NAME"
    updated_at: Annotated[float, msgspec.Meta(ge=0)] | None = None
    checksums: dict[str, int] = {}  # the CRC-32 of every array


def write_map(stored: StoredMap, path: Path, is_lossless: bool = True) -> None:
    """Write `stored` atomically. Images are PNG if `is_lossless`, and otherwise JPEG."""
    snapshot, arrays = stored.snapshot, stored.scene_graph.to_arrays()
    arrays["occupancy"] = np.ascontiguousarray(snapshot.cells)
    for index, view in enumerate(stored.keyframes):
        arrays[f"keyframes.{index}"] = encode_image(view.rgb, is_lossless)
    crops = [(owner, crop) for owner, owned in stored.crops.items() for crop in owned]
    for index, (_, crop) in enumerate(crops):
        arrays[f"crops.{index}"] = encode_image(crop.rgb, is_lossless)
        if crop.embedding is not None:
            arrays[f"embeddings.{index}"] = crop.embedding.astype(np.float32)
    if stored.name_embeddings:
        arrays["name_embeddings"] = np.array(list(stored.name_embeddings.values()), np.float32)
    arrays |= {f"state.{name}": compress_array(array) for name, array in stored.state.items()}
    header = _Header(
        FORMAT_VERSION,
        stored.profile,
        LABELS,
        snapshot.resolution,
        snapshot.origin,
        snapshot.markers,
        stored.route,
        tuple((view.pose, view.camera_height) for view in stored.keyframes),
        tuple(_CropHeader(owner, crop.keyframe, crop.box, crop.score) for owner, crop in crops),
        stored.finder,
        tuple(stored.name_embeddings),
        {name: ArrayHeader.from_array(array) for name, array in stored.state.items()},
        stored.updated_at,
        {key: zlib.crc32(array.tobytes()) for key, array in arrays.items()},
    )
    text = msgspec.json.encode(header, enc_hook=float)
    metadata = {HEADER_KEY: text.decode(), HEADER_CHECKSUM_KEY: str(zlib.crc32(text))}
    write_atomically(path, save(arrays, metadata))


def is_map_file(path: Path) -> bool:
    """Return whether `write_map` wrote `path`."""
    try:
        with safe_open(path, "np") as file:
            return HEADER_KEY in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def read_map(path: Path) -> StoredMap:
    """Return the map in `path`. Raise EqaError if it is damaged, too large or too new.

    Keyframes, crops and the state are decoded on access, which raises EqaError for a damaged one.
    """
    if not is_map_file(path):
        raise EqaError(f"{path} is truncated, or is not a map. Make one with `eqa map`.")
    if path.stat().st_size > MAX_FILE_MEGABYTES * 1e6:
        raise EqaError(f"{path} is larger than the limit of {MAX_FILE_MEGABYTES} MB for a map.")

    def read_array(key: str, decode: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        try:
            return decode(_verify_checksum(header, key, file.get_tensor(key)))
        except (SafetensorError, TypeError, cv2.error, EqaError) as error:
            raise EqaError(f"Cannot read the map {path}. {error}") from error

    def read_image(key: str, max_pixels: int) -> np.ndarray:
        return read_array(key, lambda array: decode_image(array, f"Its image {key}", max_pixels))

    def read_state_array(name: str) -> np.ndarray:
        return read_array(
            f"state.{name}",
            lambda frame: decompress_array(frame, header.state[name], f"Its array {name}"),
        )

    @lru_cache(CACHED_KEYFRAME_COUNT)
    def read_keyframe(index: int) -> View:
        pose, camera_height = header.keyframes[index]
        return View(
            read_image(f"keyframes.{index}", MAX_KEYFRAME_PIXELS), pose, None, camera_height
        )

    try:
        file = safe_open(path, "np")  # memory-mapped for as long as the map is referenced
        header = _decode_header(file.metadata()[HEADER_KEY])
        keys = [key for key in file.keys() if not key.startswith(LAZY_KEY_PREFIXES)]  # noqa: SIM118
        arrays = {key: file.get_tensor(key) for key in keys}
        keyframes = LazySequence(range(len(header.keyframes)), read_keyframe)
        graph, cells = SceneGraph.from_arrays(arrays, len(keyframes)), arrays["occupancy"]
        if cells.ndim != 2 or not cells.size or not header.resolution > 0:
            raise EqaError(f"Its occupancy has shape {cells.shape} at {header.resolution} m.")
        crops = _read_crops(header, arrays, len(graph.objects.classes), read_image)
        names = _read_name_embeddings(header, arrays)
        if header.version >= FIRST_CHECKSUM_VERSION:
            _verify_checksums(header, file.metadata(), arrays)
    except (SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise EqaError(f"{path} is damaged ({error!r}). Use a backup, or a new map.") from error
    except EqaError as error:
        raise EqaError(f"Cannot read the map {path}. {error}") from error
    snapshot = MapSnapshot(cells, header.resolution, header.origin, header.markers)
    return StoredMap(
        graph,
        keyframes,
        snapshot,
        header.route,
        header.profile,
        crops,
        header.finder,
        names,
        LazyMapping(header.state, read_state_array),
        header.updated_at,
    )


def _verify_checksums(
    header: _Header, metadata: Mapping[str, str], arrays: Mapping[str, np.ndarray]
) -> None:
    if metadata[HEADER_CHECKSUM_KEY] != str(zlib.crc32(metadata[HEADER_KEY].encode())):
        raise EqaError("Its header is damaged: the checksum differs.")
    for key in {*arrays, *header.checksums}:
        if not key.startswith(LAZY_KEY_PREFIXES):
            _verify_checksum(header, key, arrays[key])


def _verify_checksum(header: _Header, key: str, array: np.ndarray) -> np.ndarray:
    has_checksums = header.version >= FIRST_CHECKSUM_VERSION
    if has_checksums and header.checksums.get(key) != zlib.crc32(array.tobytes()):
        raise EqaError(f"Its array {key} is damaged: the checksum differs.")
    return array


def _decode_header(text: str) -> _Header:
    if not 1 <= (version := msgspec.json.decode(text, type=_Version).version) <= FORMAT_VERSION:
        raise EqaError(
            f"It has format version {version}; this release reads 1 to {FORMAT_VERSION}."
        )
    header = msgspec.json.decode(text, type=_Header)
    if header.labels != LABELS:
        raise EqaError("Its class, colour or room names differ from this release's.")
    if not 0 < len(header.keyframes) <= MAX_KEYFRAMES:
        raise EqaError(f"It has {len(header.keyframes)} keyframes; expected 1 to {MAX_KEYFRAMES}.")
    if sum(entry.byte_count for entry in header.state.values()) > MAX_FILE_MEGABYTES * 1e6:
        raise EqaError(f"Its state is larger than the limit of {MAX_FILE_MEGABYTES} MB.")
    return header


def _read_crops(
    header: _Header,
    arrays: dict[str, np.ndarray],
    object_count: int,
    read_image: Callable[[str, int], np.ndarray],
) -> Mapping[int, list[ObjectCrop]]:
    indices_by_object: dict[int, list[int]] = {}
    for index, entry in enumerate(header.crops):
        if not (
            0 <= entry.object_index < object_count
            and NO_INDEX <= entry.keyframe < len(header.keyframes)
        ):
            raise EqaError(
                f"Crop {index} refers to object {entry.object_index} of {object_count}, "
                f"and keyframe {entry.keyframe} of {len(header.keyframes)}."
            )
        indices_by_object.setdefault(entry.object_index, []).append(index)

    def read_crop(index: int) -> ObjectCrop:
        entry, embedding = header.crops[index], arrays.get(f"embeddings.{index}")
        rgb = read_image(f"crops.{index}", MAX_CROP_SIDE_PIXELS**2)
        return ObjectCrop(
            rgb, entry.keyframe, entry.box, entry.score, embedding, embedding is not None
        )

    return LazyMapping(
        indices_by_object, cache(lambda owner: list(map(read_crop, indices_by_object[owner])))
    )


def _read_name_embeddings(header: _Header, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the names' embeddings, after checking them and the crops' embeddings."""
    rows = np.atleast_1d(arrays.get("name_embeddings", ()))
    embeddings = [*rows, *(array for key, array in arrays.items() if key.startswith("embeddings."))]
    if len(rows) != len(header.embedded_names) or not all(
        values.shape == (embeddings[0].size,) and abs(values @ values - 1) < 0.02
        for values in embeddings
    ):
        raise EqaError("Its embeddings must be vectors of one size, and of unit length.")
    return dict(zip(header.embedded_names, rows, strict=True))
