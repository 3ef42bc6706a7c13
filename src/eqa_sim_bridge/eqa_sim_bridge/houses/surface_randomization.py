"""Replaces the colours and textures of a training house's structure and objects."""

import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqa_core.labels import UNKNOWN_OBJECT
from eqa_sim_bridge.formats.texture_library import TextureLibrary
from eqa_sim_bridge.houses import artwork, materials
from eqa_sim_bridge.houses.furniture_randomization import sample_color_name, sample_shade
from eqa_sim_bridge.houses.model import NO_TEXTURE, Instance, Mesh

# Sampling weights of finishes. A finish is a material of the texture library, or one of:
# "original" (unchanged), "solid" (any colour), "neutral" (white, grey or black), "wall paint",
# "dyed" (a fabric in any colour) and "ornament".
FinishWeights = dict[str, float]
FLOOR_FINISHES: FinishWeights = {
    "original": 1.5, "planks": 6, "wood": 1, "carpet": 1.5, "dyed": 1, "tiles": 2.5, "stone": 1,
    "plaster": 0.6, "other": 0.1,
}  # fmt: skip
TILED_FLOOR_FINISHES: FinishWeights = {**FLOOR_FINISHES, "tiles": 7, "carpet": 0.3, "dyed": 0.2}
WALL_FINISHES: FinishWeights = {
    "original": 3, "wall paint": 8, "solid": 1.5, "plaster": 1.5, "wallpaper": 0.7, "brick": 0.7,
    "planks": 0.4, "wood": 0.3, "fabric": 0.5, "tiles": 0.4, "stone": 0.3, "other": 0.1,
}  # fmt: skip
TILED_WALL_FINISHES: FinishWeights = {**WALL_FINISHES, "tiles": 4, "stone": 1}
CEILING_FINISHES: FinishWeights = {
    "original": 10, "wall paint": 3, "ceiling": 0.6, "plaster": 1, "planks": 0.6,
}  # fmt: skip
WOODEN_FINISHES: FinishWeights = {"original": 3, "wood": 5, "neutral": 2.5, "solid": 1.5}
SOFT_FINISHES: FinishWeights = {
    "original": 3, "fabric": 2.5, "dyed": 3.5, "solid": 1, "neutral": 1, "ornament": 0.3,
}  # fmt: skip
RUG_FINISHES: FinishWeights = {"original": 2, "ornament": 4, "carpet": 2, "fabric": 2, "dyed": 2}
APPLIANCE_FINISHES: FinishWeights = {"original": 3, "neutral": 5, "metal": 1, "solid": 1.5}
SANITARY_FINISHES: FinishWeights = {"original": 6, "wall paint": 3, "solid": 0.7, "stone": 0.3}
DEFAULT_FINISHES: FinishWeights = {
    "original": 5, "solid": 3, "neutral": 2, "metal": 0.5, "wood": 0.5, "stone": 0.3,
}  # fmt: skip
_LABELS_BY_FINISHES: tuple[tuple[FinishWeights, tuple[str, ...]], ...] = (
    (WOODEN_FINISHES, (
        "bookshelf", "bunker bed", "cutting board", "desk", "door", "dresser", "dressing table",
        "hanger", "kitchen cabinet", "partition", "piano", "picture frame", "shoes cabinet",
        "table", "tv stand", "wardrobe cabinet",
    )),
    (SOFT_FINISHES, ("bed", "curtain", "ironing board", "ottoman", "sofa", "towel rack")),
    (APPLIANCE_FINISHES, (
        "air conditioner", "coffee machine", "computer", "dishwasher", "dryer", "heater", "laptop",
        "loudspeaker", "microwave", "playstation", "range oven", "refrigerator", "stereo set",
        "television", "trash can", "washer", "xbox",
    )),
    (SANITARY_FINISHES, ("bathtub", "shower", "sink", "toilet")),
    (RUG_FINISHES, ("rug",)),
    ({**SOFT_FINISHES, "wood": 5}, ("chair",)),
    ({"original": 2, "brick": 2, "stone": 2, "neutral": 2, "wood": 1}, ("fireplace",)),
    ({"original": 1}, ("plant", "fruit bowl", "fish tank/bowl", "mirror")),
    ({**DEFAULT_FINISHES, "original": 9, "fabric": 1.5}, (UNKNOWN_OBJECT,)),
)  # fmt: skip
OBJECT_FINISHES = {label: weights for weights, labels in _LABELS_BY_FINISHES for label in labels}
TILED_ROOM_KINDS = ("bathroom", "kitchen")

SAME_AS_PREVIOUS_ROOM_PROBABILITY = 0.4  # so that a change of material does not delimit rooms
SECONDARY_FINISH_PROBABILITY = 0.45  # per part other than the largest
SAME_FINISH_PROBABILITY = 0.5  # that a refinished part has the finish of the largest
MAX_REFINISHED_PARTS = 4
PART_COLOR_STEP = 48  # RGB quantisation that groups triangles into parts
OBJECT_PERIOD_RANGE_METRES = (0.3, 1.2)
STRUCTURE_PERIOD_RANGE_METRES = (0.7, 2.2)
NEUTRAL_GREY_LEVELS = (20, 35, 60, 110, 150, 185, 225, 240, 248)


class Finish(NamedTuple):
    color: np.ndarray  # (3,) RGB, 0 to 255; multiplies the texture
    texture: int
    period: float  # metres per texture repetition; 0 stretches one repetition over the mesh


class SurfaceRandomizer:
    """Samples finishes for one house. `textures` accumulates the images that they refer to."""

    def __init__(
        self, textures: np.ndarray, library: TextureLibrary, rng: np.random.Generator
    ) -> None:
        self.textures = list(textures)
        self._library, self._rng = library, rng
        self._structure_finishes: dict[tuple[str, int], Finish | None] = {}
        self._outdoor_view = self._add_image(artwork.generate_outdoor_view(rng))

    def randomize_structure(self, instance: Instance, room_kind: str) -> Instance:
        """Return a wall, floor, ceiling, door or window with its room's finish."""
        mesh, label = instance.mesh, instance.label
        finish: Finish | None
        if label == "window":
            finish, mask = self._outdoor_view, _find_parts(mesh)[0]
        else:
            finish = self._get_structure_finish(label, instance.room, room_kind)
            # A wall's untextured triangles are its skirting board.
            mask = (mesh.textures != NO_TEXTURE) | (label != "wall")
            if label == "door":
                mask = _find_parts(mesh)[0]
        return replace(instance, mesh=_apply_finish(mesh, mask, finish))

    def randomize_object(self, mesh: Mesh, label: str) -> Mesh:
        """Return `mesh`, in the object's frame, with new finishes on its largest parts."""
        weights, rng = OBJECT_FINISHES.get(label, DEFAULT_FINISHES), self._rng
        main_finish = self._sample_finish(weights, OBJECT_PERIOD_RANGE_METRES)
        if main_finish is None:
            return mesh
        main_part, *other_parts = _find_parts(mesh)
        for part in other_parts:
            if rng.random() < SECONDARY_FINISH_PROBABILITY:
                if rng.random() < SAME_FINISH_PROBABILITY:
                    main_part = main_part | part
                else:
                    finish = self._sample_finish(weights, OBJECT_PERIOD_RANGE_METRES)
                    mesh = _apply_finish(mesh, part, finish)
        return _apply_finish(mesh, main_part, main_finish)

    def add_front_image(self, mesh: Mesh, image: np.ndarray, margin: float) -> Mesh:
        """Return `mesh` with `image` over its +x side, `margin` metres inside the outline."""
        corners = mesh.triangles.reshape(-1, 3)
        (_, y0, z0), (x, y1, z1) = corners.min(axis=0) + margin, corners.max(axis=0) - margin
        x += margin + 0.002
        quad = np.array([(x, y0, z0), (x, y1, z0), (x, y1, z1), (x, y0, z1)])
        panel = Mesh.from_triangles(quad[[(0, 1, 2), (0, 2, 3)],], np.zeros(3))
        panel = _apply_finish(panel, np.ones(2, bool), self._add_image(image))
        return Mesh.concatenate([mesh, panel])

    def _get_structure_finish(self, label: str, room: int, room_kind: str) -> Finish | None:
        finishes = self._structure_finishes
        if (label, room) not in finishes:
            is_tiled = room_kind in TILED_ROOM_KINDS
            weights = {
                "floor": TILED_FLOOR_FINISHES if is_tiled else FLOOR_FINISHES,
                "wall": TILED_WALL_FINISHES if is_tiled else WALL_FINISHES,
                "ceiling": CEILING_FINISHES,
                "door": WOODEN_FINISHES,
            }[label]
            finishes[label, room] = (
                finishes.get((label, room - 1))
                if room and self._rng.random() < SAME_AS_PREVIOUS_ROOM_PROBABILITY
                else self._sample_finish(weights, STRUCTURE_PERIOD_RANGE_METRES)
            )
        return finishes[label, room]

    def _sample_finish(
        self, weights: FinishWeights, period_range: tuple[float, float]
    ) -> Finish | None:
        """Return None for "original", and for a material that the library lacks."""
        rng = self._rng
        python_rng = random.Random(int(rng.integers(2**32)))
        name = python_rng.choices(list(weights), list(weights.values()))[0]
        if name == "solid":
            return Finish(sample_shade(sample_color_name(rng), rng), NO_TEXTURE, 1)
        if name == "neutral":
            return Finish(rng.choice(NEUTRAL_GREY_LEVELS) + rng.uniform(-4, 4, 3), NO_TEXTURE, 1)
        if name == "wall paint":
            return Finish(
                np.array(materials.sample_wall_material("", python_rng)[0]), NO_TEXTURE, 1
            )
        if name == "ornament":
            return self._add_image(artwork.generate_ornament(rng))
        images = self._library.get("fabric" if name == "dyed" else name)
        if images is None:
            return None
        image = np.rot90(
            images[rng.integers(len(images))], 0 if name == "brick" else int(rng.integers(4))
        )
        color = 255 * rng.uniform(0.7, 1) * rng.uniform(0.93, 1, 3)
        if name == "dyed":
            grey = image.mean(axis=2, keepdims=True)
            image = (230 * (grey + 20) / (grey.mean() + 20)).clip(0, 255).repeat(3, axis=2)
            color = sample_shade(sample_color_name(rng), rng)
        return Finish(color, self._add_image(image).texture, rng.uniform(*period_range))

    def _add_image(self, image: np.ndarray) -> Finish:
        self.textures.append(image.astype(np.uint8))
        return Finish(np.full(3, 255), len(self.textures) - 1, 0)


def _compute_normals(triangles: np.ndarray) -> np.ndarray:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def _find_parts(mesh: Mesh) -> list[np.ndarray]:
    """Return (T,) masks of the largest groups of similar colour and equal texture, by area."""
    keys = (mesh.colors // PART_COLOR_STEP) @ np.array([1, 8, 64]) + 512 * (
        mesh.textures.astype(int) + 1
    )
    _, groups = np.unique(keys, return_inverse=True)
    areas = np.bincount(groups, np.linalg.norm(_compute_normals(mesh.triangles), axis=1))
    return [groups == group for group in np.argsort(-areas)[:MAX_REFINISHED_PARTS]]


def _apply_finish(mesh: Mesh, mask: np.ndarray, finish: Finish | None) -> Mesh:
    """Return `mesh` with `finish` on the triangles in `mask`, by box projection."""
    if finish is None:
        return mesh
    colors, uvs, textures = mesh.colors.copy(), mesh.uvs.copy(), mesh.textures.copy()
    colors[mask], textures[mask] = finish.color.clip(0, 255), finish.texture
    if finish.texture != NO_TEXTURE:
        triangles = mesh.triangles[mask]
        normal_axes = np.abs(_compute_normals(triangles)).argmax(axis=1)
        if finish.period:
            triangles = triangles / finish.period
        else:
            triangles = triangles - triangles.min(axis=(0, 1))
            triangles /= triangles.max(axis=(0, 1)) + 1e-6
        uv_axes = np.array([(1, 2), (0, 2), (0, 1)])[normal_axes]
        uvs[mask] = np.take_along_axis(triangles, uv_axes[:, None], axis=2)
    return Mesh(mesh.triangles, colors, uvs, textures)
