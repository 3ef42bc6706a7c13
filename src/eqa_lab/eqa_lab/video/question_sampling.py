"""Sampling of tour questions with balanced answers and low language bias."""

import copy
import random
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.question.programs import NO, YES, ObjectNode, SymbolicScene, execute_program
from eqa_core.question.templates import (
    BINARY_CATEGORIES,
    RELATIONS,
    TEMPLATES,
    NounPhrase,
    Template,
)
from eqa_lab.video.language_prior import LanguagePrior
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.question_generation import build_ground_truth_scene

COUNT_ANSWERS = tuple(map(str, range(1, 11)))  # as in the original, there is no zero
ANSWERS = (*COUNT_ANSWERS, NO, YES, *COLOR_NAMES, *ROOMS, *OBJECTS)
# By category: each answer is limited to 1 / value of a template's questions.
MIN_INVERSE_ANSWER_FREQUENCY = {"count": 2.4, "query_color": 10, "query_obj": 20, "query_room": 4}
DEFAULT_MIN_INVERSE_ANSWER_FREQUENCY = 2
PRETRAINING_HOUSES = 24
PRETRAINING_SCENES_PER_HOUSE = 3
PRETRAINING_ATTEMPTS = 10
PRETRAINING_ROOM_COUNTS = (1, 2, 2, 3)  # sampled uniformly
MAX_SAMPLING_ATTEMPTS = 60
LIST_LENGTHS = (2, 2, 3)  # of a list-valued slot; sampled uniformly
COLOR_MENTION_PROBABILITY = 0.45
ROOM_MENTION_PROBABILITY = 0.25
UNLABELLED_COLOR_MENTION_PROBABILITY = 0.7  # in a phrase without an object class
UNLABELLED_ROOM_MENTION_PROBABILITY = 0.5
FIRST_OBJECT_REUSE_PROBABILITY = 0.6
SHARED_ATTRIBUTE_PROBABILITY = 0.5  # independent objects rarely share a colour or a room
PERTURBATION_PROBABILITY = 0.4  # of resampling one attribute in an existence question


class QuestionSampler:
    """Balances templates and answers across all scenes passed to `sample_questions`."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._answer_counts: list[Counter[str]] = [Counter() for _ in TEMPLATES]
        self._priors = copy.deepcopy(_pretrain_priors())

    def sample_questions(self, scene: SymbolicScene) -> Iterator[tuple[int, str, str]]:
        """Yield (template index, text, answer), once per template at most, least used first."""
        indices = self._rng.sample(range(len(TEMPLATES)), len(TEMPLATES))
        for index in sorted(indices, key=lambda index: self._answer_counts[index].total()):
            template, counts = TEMPLATES[index], self._answer_counts[index]
            inverse_frequency = MIN_INVERSE_ANSWER_FREQUENCY.get(
                template.category, DEFAULT_MIN_INVERSE_ANSWER_FREQUENCY
            )
            for values, answer in _sample_candidates(
                scene, template, self._rng, MAX_SAMPLING_ATTEMPTS
            ):
                # Accepting with probability (1 - p) / p caps any answer near probability 0.5.
                probability = self._priors[index].predict_and_update(values, answer)
                accepted = self._rng.random() * probability < 1 - probability
                if accepted and counts[answer] < (counts.total() + 1) / inverse_frequency:
                    counts[answer] += 1
                    yield index, template.format_question(values), answer
                    break


def _sample_candidates(
    scene: SymbolicScene, template: Template, rng: random.Random, attempts: int
) -> Iterator[tuple[list[Any], str]]:
    for _ in range(attempts if scene.objects else 0):
        values = _SlotSampler(scene, template, rng).sample_values()
        if (
            values
            and (answer := execute_program(template.build_program(*values), scene)) in ANSWERS
        ):
            yield values, str(answer)


@cache
def _pretrain_priors() -> list[LanguagePrior]:
    """Return one prior per template, trained on random room subsets of training houses."""
    rng, priors = random.Random(0), [LanguagePrior(ANSWERS) for _ in TEMPLATES]
    for house in map(generate_house, range(PRETRAINING_HOUSES)):
        for _ in range(PRETRAINING_SCENES_PER_HOUSE):
            # The first room is the living room, through which most tours pass.
            rooms = {0, *rng.sample(range(len(house.rooms)), rng.choice(PRETRAINING_ROOM_COUNTS))}
            instances = [n for n, instance in enumerate(house.instances) if instance.room in rooms]
            scene = build_ground_truth_scene(house, instances, rooms)
            for template, prior in zip(TEMPLATES, priors, strict=True):
                for values, answer in _sample_candidates(
                    scene, template, rng, PRETRAINING_ATTEMPTS
                ):
                    prior.predict_and_update(values, answer)
    return priors


class _SlotSampler:
    """Samples one template's slot values from the scene, so that words do not reveal answers."""

    def __init__(self, scene: SymbolicScene, template: Template, rng: random.Random) -> None:
        self._scene, self._template, self._rng = scene, template, rng
        self._slot_types = template.slot_types
        self._pending_objects: list[ObjectNode] = []  # referents of the next phrases
        self._first_object: ObjectNode | None = None
        self._relation = rng.choice(RELATIONS)

    def sample_values(self) -> list[Any] | None:
        """Return one value per slot, or None if the question would be degenerate."""
        if "relation" in self._slot_types:
            nodes = {node.id: node for node in self._scene.objects}
            relations = sorted(
                r
                for r in self._scene.relations
                if r[1] in RELATIONS and {r[0], r[2]} <= nodes.keys()
            )
            if not relations:
                return None
            first, self._relation, anchor = self._rng.choice(relations)
            self._pending_objects = [nodes[first], nodes[anchor]]
        values = [self._sample_value(slot_type) for slot_type in self._slot_types]
        phrases = [v for value in values for v in (value if isinstance(value, list) else [value])]
        if "relation" not in self._slot_types and NounPhrase() in phrases:
            return None
        return values if len(set(phrases)) == len(phrases) else None

    def _sample_value(self, slot_type: str) -> Any:
        rng, count = self._rng, self._rng.choice(LIST_LENGTHS)
        words = {
            "more": ("more", "fewer"),
            "bigger": ("bigger", "smaller"),
            "relation": [self._relation],
        }
        if slot_type in words:
            return rng.choice(words[slot_type])
        if slot_type in ("each", "several"):
            return [self._sample_phrase(slot_type) for _ in range(count)]
        if slot_type == "rooms":
            return [self._sample_room_type() for _ in range(count)]
        if slot_type in ("room", "a_room"):
            if slot_type == "a_room" or "bigger" in self._slot_types:
                return self._sample_room_type()
            return self._sample_related_object().room.kind
        if slot_type == "color":
            return self._sample_related_object().color
        if slot_type in ("label", "labels"):
            self._first_object = self._first_object or rng.choice(self._scene.objects)
            return self._sample_related_object().label
        return self._sample_phrase(slot_type)

    def _sample_related_object(self) -> ObjectNode:
        """Return the first object mentioned, or a random object."""
        reuse = self._first_object and self._rng.random() < FIRST_OBJECT_REUSE_PROBABILITY
        return (
            self._first_object
            if reuse and self._first_object
            else self._rng.choice(self._scene.objects)
        )

    def _sample_room_type(self) -> str:
        present = (
            self._template.category != "exist" or self._rng.random() > PERTURBATION_PROBABILITY
        )
        return self._rng.choice([room.kind for room in self._scene.rooms] if present else ROOMS)

    def _sample_object(self, slot_type: str) -> ObjectNode:
        first, nodes, rng = self._first_object, self._scene.objects, self._rng
        if self._pending_objects:
            return self._pending_objects.pop(0)
        if first and slot_type in ("other", "trait"):
            return rng.choice([node for node in nodes if node.label == first.label])
        if first and rng.random() < SHARED_ATTRIBUTE_PROBABILITY:
            by_color = self._template.format_string.endswith(("color", "{color}"))
            attribute = "color" if by_color else "room"
            nodes = [
                candidate
                for candidate in nodes
                if getattr(candidate, attribute) == getattr(first, attribute)
            ]
        return rng.choice(nodes)

    def _sample_phrase(self, slot_type: str) -> NounPhrase:
        rng, template, node = self._rng, self._template, self._sample_object(slot_type)
        is_subject = self._first_object is None or "relation" not in self._slot_types
        self._first_object = self._first_object or node
        # A phrase must not mention the attribute that the question queries.
        asks_color = "color" in template.format_string and is_subject
        asks_room = template.category == "query_room" or "room" in self._slot_types
        asks_room |= "rooms have" in template.format_string or "a room" in template.format_string
        unlabelled = slot_type in ("thing", "things", "other", "trait")
        color_probability, room_probability = (
            (UNLABELLED_COLOR_MENTION_PROBABILITY, UNLABELLED_ROOM_MENTION_PROBABILITY)
            if unlabelled
            else (COLOR_MENTION_PROBABILITY, ROOM_MENTION_PROBABILITY)
        )
        mentions_color = not asks_color and rng.random() < color_probability
        mentions_room = not asks_room and rng.random() < room_probability
        phrase = NounPhrase(
            None if unlabelled else node.label,
            node.color if mentions_color else None,
            node.room.kind
            if mentions_room and not (mentions_color and slot_type == "trait")
            else None,
        )
        if template.category == BINARY_CATEGORIES[-1] and rng.random() < PERTURBATION_PROBABILITY:
            field = rng.choice([name for name, value in phrase._asdict().items() if value])
            choices = {"label": OBJECTS, "color": COLOR_NAMES}.get(field)
            return phrase._replace(
                **{field: rng.choice(choices) if choices else self._sample_room_type()}
            )
        return phrase
