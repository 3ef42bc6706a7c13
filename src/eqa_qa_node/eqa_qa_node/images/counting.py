"""Counts distinct objects in frames that have no poses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqa_core.question.lexicon import pluralize
from eqa_perception.language import LanguageModel, Prompt
from eqa_qa_node.images.grounding import Grounding
from eqa_qa_node.images.recognition import Instance, Recognizer

COUNT_OPTIONS = tuple(map(str, range(1, 10)))
COUNT_PSEUDOCOUNT = 0.01
MODEL_EXPONENT = 0.5  # of the language model's distribution, in the product of experts
MAX_UNCERTAIN_PROBABILITY = 0.9  # above it, the language model could not change the count
SERVER_COUNT_LIKELIHOOD = 1.0  # of the number that a server replies with
# Cosine similarities of the finder. Of photos of different homes, 95% are below each.
MIN_SAME_SCENE_SIMILARITY = 0.77
MIN_SAME_OBJECT_SIMILARITY = 0.86


class Count(NamedTuple):
    instances: list[Instance]  # one for each distinct object
    probability: float  # that each scene's fullest frame was counted exactly


def count_objects(
    grounding: Grounding, recognizer: Recognizer, model: LanguageModel | None
) -> Count:
    """Return the sum over scenes of the count in the frame that shows the most instances.

    Frames that resemble each other are one scene, so an object is not counted once per frame.
    """
    lists = [instances for instances in grounding.instances_by_frame if instances[0].logit > 0]
    counted, probability = [], 1.0
    for scene in _group_scenes(lists, recognizer):
        instances = max(scene, key=lambda each: sum(_to_probability(i.logit) for i in each))
        distribution = _compute_count_distribution(instances, model)
        counted += instances[: int(distribution.argmax()) + 1]
        probability *= float(distribution.max())
    return Count(counted, probability)


def _compute_count_distribution(
    instances: Sequence[Instance], model: LanguageModel | None
) -> np.ndarray:
    """Return the probabilities of 1 to len(instances): a product of the detector and `model`."""
    log_odds = np.cumsum([0, *(instance.logit for instance in instances[1:])])
    distribution = np.exp(log_odds - np.logaddexp.reduce(log_odds))
    if (
        model
        and distribution.max() < MAX_UNCERTAIN_PROBABILITY
        and distribution.argmax() < len(COUNT_OPTIONS) - 1
    ):
        name, rgb = instances[0].name, instances[0].frame.rgb
        text = f"how many {'people' if name == 'person' else pluralize(name)} are there?"
        prompt = Prompt(text, [rgb], COUNT_OPTIONS, "Answer with one number, in digits.")
        replies = {reply.text.rstrip("."): reply for reply in model.generate_replies(prompt)}
        for index in range(len(distribution)):
            reply = replies.get(str(index + 1))
            likelihood = 0 if reply is None else (reply.probability or SERVER_COUNT_LIKELIHOOD)
            distribution[index] *= (likelihood + COUNT_PSEUDOCOUNT) ** MODEL_EXPONENT
    return distribution / distribution.sum()


def _group_scenes(
    lists: list[list[Instance]], recognizer: Recognizer
) -> list[list[list[Instance]]]:
    """Return the connected components of frames that are alike, or whose best crops are."""

    def is_same_scene(first: Instance, second: Instance) -> bool:
        frames = [recognizer.embed_image(each.frame.rgb) for each in (first, second)]
        crops = [recognizer.embed_crop(each.frame, each.box) for each in (first, second)]
        return bool(
            frames[0] @ frames[1] > MIN_SAME_SCENE_SIMILARITY
            or crops[0] @ crops[1] > MIN_SAME_OBJECT_SIMILARITY
        )

    scenes: list[list[list[Instance]]] = []
    for instances in lists:
        merged, separate = [instances], []
        for scene in scenes:
            if any(is_same_scene(instances[0], other[0]) for other in scene):
                merged = scene + merged
            else:
                separate.append(scene)
        scenes = [*separate, merged]
    return scenes


def _to_probability(logit: float) -> float:
    return float(1 / (1 + np.exp(-logit)))
