"""Lists of verified objects, as text."""

from collections.abc import Sequence

import numpy as np

from eqa_core.labels import STRUCTURE_CLASSES
from eqa_core.question import Target
from eqa_core.question.lexicon import OBJECT_LEXICON
from eqa_core.question.tokenizer import split_words
from eqa_perception.language import Reply
from eqa_perception.object_vocabulary import CLASS_NAMES
from eqa_qa_node.images.boxes import compute_overlaps, has_relation
from eqa_qa_node.images.frames import Frame
from eqa_qa_node.images.recognition import Instance, Recognizer

MAX_RELATED_COUNT = 4
MAX_DESCRIBED_COUNT = 6
MAX_DESCRIBED_FRAME_COUNT = 3
MAX_ANCHOR_OVERLAP = 0.5  # intersection over union; above it, a box is the anchor itself
MAX_ITEM_OVERLAP = 0.1  # above it, two names are taken for one object
# Behind a table, these appear to be on it.
FURNITURE_LABELS = frozenset((
    "bed", "bookshelf", "chair", "curtain", "desk", "dresser", "fireplace", "floor lamp",
    "kitchen cabinet", "ottoman", "refrigerator", "rug", "sofa", "table", "tv stand",
    "wardrobe cabinet",
))  # fmt: skip
LABELS_BY_NAME = {name: label for label, names in CLASS_NAMES.items() for name in names.split(", ")}
ARTICLES = ("a", "an", "the")


def join_names(names: Sequence[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def normalize_name(text: str) -> str:
    """Return the class that `text` denotes, so that synonyms compare equal; or else its words."""
    phrase = " ".join(word for word in split_words(text) if word not in ARTICLES)
    label = OBJECT_LEXICON.find_label(phrase) or LABELS_BY_NAME.get(phrase)
    return label or phrase.removesuffix("s")


def complete_list(
    recognizer: Recognizer, replies: Sequence[Reply], anchor: Instance, preposition: str | None
) -> tuple[Reply, list[Instance]]:
    """Return the list of what is `preposition` the `anchor`, and the detections of its items.

    A small model names one object, so the detector adds the others.
    """
    excluded = normalize_name(anchor.name), *STRUCTURE_CLASSES
    reply = max(replies, key=lambda reply: normalize_name(reply.text) not in excluded)
    if not preposition:
        return reply, []

    def is_related(box: np.ndarray) -> bool:
        is_anchor = compute_overlaps(box, anchor.box[None])[0] > MAX_ANCHOR_OVERLAP
        return has_relation(box, preposition, anchor.box) and not is_anchor

    names, listed = [], []
    if reply.text != "nothing":
        candidates = recognizer.find_instances(anchor.frame, Target(phrase=reply.text))
        names = [reply.text]
        listed = [each for each in candidates if each.logit > 0 and is_related(each.box)]
    for instance in recognizer.list_instances(anchor.frame, MAX_RELATED_COUNT, is_related):
        name, boxes = normalize_name(instance.name), np.array([each.box for each in listed])
        is_listed = name in map(normalize_name, names) or (
            listed and compute_overlaps(instance.box, boxes).max() > MAX_ITEM_OVERLAP
        )
        if not (is_listed or (preposition in ("on", "above") and name in FURNITURE_LABELS)):
            names.append(instance.name)
            listed.append(instance)
    return reply._replace(text=join_names(names) or reply.text), listed


def list_visible_objects(recognizer: Recognizer, frames: Sequence[Frame]) -> list[Instance]:
    """Return one verified instance of each name, from a few evenly spaced `frames`."""
    found: dict[str, Instance] = {}
    for frame in frames[:: -(-len(frames) // MAX_DESCRIBED_FRAME_COUNT)]:
        for instance in recognizer.list_instances(frame, MAX_DESCRIBED_COUNT, lambda _: True):
            found.setdefault(normalize_name(instance.name), instance)
    return list(found.values())
