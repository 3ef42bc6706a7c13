"""Infers classes from node names and metadata, and divides a node tree into objects."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from eqa_core.labels import OBJECTS, UNKNOWN_OBJECT
from eqa_core.question.synonyms import AMBIGUOUS_TERMS
from eqa_sim_bridge.formats.corrections import LabelCorrections, normalize_name
from eqa_sim_bridge.formats.label_inference import (
    BAR_STOOL_PATTERN,
    MAX_NAME_LENGTH,
    WALL_CABINET_PATTERN,
    infer_object_class,
    infer_room_type,
    tokenize_name,
)
from eqa_sim_bridge.formats.scene_nodes import SceneNode
from eqa_sim_bridge.furniture.catalog import CATALOG
from eqa_sim_bridge.houses.procthor_objects import ASSETS, find_asset_prefix

MAX_OBJECT_SIZE_METRES = 4.0  # a wider node with several children is a group
MAX_SLAB_THICKNESS_METRES = 0.6  # of a floor or a ceiling
SHELL_LABELS = ("wall", "floor", "ceiling")
# Classes that are separate objects when they are children of another object's node.
SMALL_OBJECT_LABELS = {
    "plant", "toy", *(label for label, spec in CATALOG.items() if spec.mount == "surface")
}  # fmt: skip
_STRUCTURE_LABELS = {
    "wall": "wall", "floor": "floor", "flooring": "floor", "ground": "floor", "ceiling": "ceiling",
    "roof": "ceiling", "door": "door", "doorway": "door", "doorframe": "door", "window": "window",
}  # fmt: skip
# Words that carry no class: exporters' suffixes, and variants.
_IGNORED_WORDS = {
    "mesh", "model", "node", "object", "obj", "geo", "geometry", "group", "link", "visual", "lod",
    "instance", "clone", "copy", "sm", "prefab", "dae", "glb", "gltf", "stl", "plane", "open",
    "closed", "double", "single", "fixed", "sliding",
}  # fmt: skip
# Words that may follow a structural noun: "Wall_north", "Window_Slider", "Door frame".
_STRUCTURE_MODIFIERS = {
    "north", "south", "east", "west", "left", "right", "front", "back", "top", "bottom", "inner",
    "outer", "interior", "exterior", "frame", "leaf", "panel", "pane", "glass", "segment", "tile",
    "tiles", "slab", "slider", "hung", "bay", "main", "room",
}  # fmt: skip
# Rules that precede the lexicon: (pattern, label, plausible classes if the name is ambiguous).
_NAME_RULES = (
    (r"\b(dog|cat|pet) bed\b|\btoilet (paper|brush)|\b(dumbbell|key ?board)$", None, ()),
    (BAR_STOOL_PATTERN, "chair", ("chair",)),
    (WALL_CABINET_PATTERN, "kitchen cabinet", ()),
    (r"(?<!foot )\bstool$", None, ("chair", "ottoman")),
    (r"\b(cooking|kitchen) bench$|\b(counter|work) ?top$", "kitchen cabinet", ()),
    (r"\bportrait$", "picture frame", ()),
    (r"\bbench$", None, ("chair", "sofa", "ottoman")),
    (r"\b(soap|spray) bottle$", None, ("bottle",)),
    (r"^(cooking )?pot$", None, ("pan",)),
    (r"(?<!fruit )(?<!fish )(?<!toilet )\bbowl$", "fruit bowl", ("fruit bowl",)),
    (r"\bday ?bed$|\bsofa ?bed$|\bfuton$", "bed", ("bed", "sofa")),
    (r"\bmonitor$", "computer", ("computer", "television")),
)


class NodeClass(NamedTuple):
    label: str  # one of CLASSES
    alternative_labels: tuple[str, ...] = ()  # see Instance


UNKNOWN_CLASS = NodeClass(UNKNOWN_OBJECT)


def classify_node(node: SceneNode, corrections: LabelCorrections | None = None) -> NodeClass | None:
    """Return the class from `corrections`, the metadata or the name; None if none gives one."""
    if corrections and (key := normalize_name(node.name)) in corrections.objects:
        return NodeClass(corrections.objects[key] or UNKNOWN_OBJECT)
    height = round(float(node.size[2]), 2)
    classes = [_classify_name(name, height) for name in (*node.class_names, node.name)]
    return next(filter(None, classes), None)


@lru_cache(4096)
def _classify_name(name: str, height: float) -> NodeClass | None:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name[:MAX_NAME_LENGTH])
    name = name.split("#")[0]  # "Floor#room|2|f" has an identifier after its class
    words = [word for word in tokenize_name(name) if len(word) > 1 and word not in _IGNORED_WORDS]
    phrase = " ".join(words)
    for pattern, label, alternatives in _NAME_RULES:
        if re.search(pattern, phrase):
            return NodeClass(label or UNKNOWN_OBJECT, alternatives)
    if structure_label := _infer_structure_label(words):
        return NodeClass(structure_label)
    if label := infer_object_class(phrase, height) or _get_asset_label(name):
        return NodeClass(label)
    if words and words[-1] in ("cabinet", "cupboard", "console"):
        return NodeClass(UNKNOWN_OBJECT, AMBIGUOUS_TERMS[words[-1]])
    return None


def _get_asset_label(name: str) -> str | None:
    """Return the class of a ProcTHOR asset ID, which has its class first and a variant after it."""
    asset_id = name.lower().replace("robo_thor_", "robothor_")
    prefix = find_asset_prefix(asset_id)
    suffix_pattern = r"(_(decorative|flat|medium|open|tall|painting|photo|island|[a-z]))?(_\d.*)?"
    is_asset = asset_id.startswith("robothor_") or re.fullmatch(prefix + suffix_pattern, asset_id)
    return ASSETS.get(prefix) if is_asset else None


def _infer_structure_label(words: list[str]) -> str | None:
    """Return the label of the last structural noun, if only modifiers or a room type follow it."""
    for index in reversed(range(len(words))):
        if label := _STRUCTURE_LABELS.get(words[index].removesuffix("s")):
            rest = [word for word in words[index + 1 :] if word not in _STRUCTURE_MODIFIERS]
            return label if not rest or infer_room_type(rest[-1]) else None
    return None


def split_objects(
    node: SceneNode, corrections: LabelCorrections, default: NodeClass = UNKNOWN_CLASS
) -> Iterator[tuple[SceneNode, NodeClass]]:
    """Yield the subtrees of `node` that are one object or structural element each.

    `default` is the class of nodes that have none, inherited from a group such as "Walls".
    """
    own_class = classify_node(node, corrections)
    node_class = own_class or default
    if node_class.label in ("floor", "ceiling") and node.size[2] > MAX_SLAB_THICKNESS_METRES:
        own_class, node_class = None, UNKNOWN_CLASS  # a storey, such as "Ground floor"
    if _is_group(node, own_class, corrections):
        if node.parts:
            yield replace(node, children=()), node_class
        for child in node.children:
            is_anonymous = not set(tokenize_name(child.name)) - _IGNORED_WORDS
            named_child = replace(child, name=node.name) if is_anonymous and own_class else child
            yield from split_objects(named_child, corrections, node_class)
        return
    separate = [
        child
        for child in node.children
        if (child_class := classify_node(child, corrections))
        and child_class.label in SMALL_OBJECT_LABELS - {node_class.label}
        and node_class.label in set(OBJECTS) - SMALL_OBJECT_LABELS
    ]
    remainder = replace(node, children=tuple(c for c in node.children if c not in separate))
    if not remainder.is_empty:
        yield remainder, node_class
    for child in separate:
        yield from split_objects(child, corrections)


def _is_group(node: SceneNode, node_class: NodeClass | None, corrections: LabelCorrections) -> bool:
    if not node.children:
        return False
    descendant_classes = (
        classify_node(descendant, corrections)
        for child in node.children
        for descendant in child.iterate_nodes()
    )
    if node_class is None:
        return node.size[:2].max() > MAX_OBJECT_SIZE_METRES or any(descendant_classes)
    last_word = "".join(tokenize_name(node.name)[-1:])
    is_plural = last_word.endswith("s") and last_word not in ("drawers", "shelves", "cactus")
    if node_class.label in SHELL_LABELS:
        return is_plural or any(descendant_classes)
    return is_plural and list(descendant_classes).count(node_class) > 1
