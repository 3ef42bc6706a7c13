"""Searches frames for the objects that a noun phrase refers to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqa_core.labels import ROOMS
from eqa_core.question import Target
from eqa_core.question.programs import YES
from eqa_core.question.templates import add_article
from eqa_perception.language import LanguageModel
from eqa_qa_node.images.boxes import compute_areas, crop_image, has_relation
from eqa_qa_node.images.frames import Frame
from eqa_qa_node.images.names import SURFACE_NAMES, get_object_name
from eqa_qa_node.images.queries import get_option_probability, query_model
from eqa_qa_node.images.recognition import CONFIDENT_LOGIT, Instance, Recognizer

ABSENT_LOGIT = -10.0  # of a frame without a candidate
MIN_CANDIDATE_LOGIT = -4.0  # below it, a box is no anchor, and no model is asked about it
# Below it, a local model must confirm a detection. On the tuning photos, that rejects half of the
# false detections in this range, and 7% of the true ones.
MAX_CONFIRMED_LOGIT = 5.0
DENIED_LOGIT = -1.5
MIN_ROOM_PROBABILITY = 0.1
MIN_COLOR_PROBABILITY = 0.3
ATTRIBUTE_CROP_MARGIN = 0.2
SIMILAR_COLORS = {"red": "maroon", "brown": "tan", "blue": "teal", "green": "teal"}
# Modifiers that select one of several instances: the one with the greatest key.
SELECTION_KEYS: dict[str, Callable[[np.ndarray], float]] = {
    **dict.fromkeys(("big", "large", "biggest", "largest"), lambda box: float(compute_areas(box))),
    **dict.fromkeys(("small", "little", "smallest"), lambda box: -float(compute_areas(box))),
    **dict.fromkeys(("left", "leftmost"), lambda box: -box[0]),
    **dict.fromkeys(("right", "rightmost"), lambda box: box[2]),
}


class Grounding(NamedTuple):
    """The instances of one target. Each list is of one frame, and is not empty; the best first."""

    instances_by_frame: list[list[Instance]]

    @property
    def logit(self) -> float:
        """That the frames show the target."""
        return self.instances_by_frame[0][0].logit if self.instances_by_frame else ABSENT_LOGIT

    @property
    def best_instances(self) -> list[Instance]:
        """The best instance of each frame that shows the target; or else the best candidate."""
        instances = [instances[0] for instances in self.instances_by_frame]
        return [instance for instance in instances if instance.logit > 0] or instances[:1]

    @classmethod
    def from_lists(cls, lists: Sequence[list[Instance]], logit_offset: float) -> "Grounding":
        """`logit_offset` is the prior for the first instance of each list."""
        shifted = [
            [first._replace(logit=first.logit + logit_offset), *others]
            for first, *others in filter(None, lists)
        ]
        return cls(sorted(shifted, key=lambda instances: -instances[0].logit))


class Grounder:
    def __init__(self, recognizer: Recognizer, get_model: Callable[[], LanguageModel]) -> None:
        self._recognizer, self._get_model = recognizer, get_model

    def select_room_frames(self, frames: Sequence[Frame], room: str | None) -> list[Frame]:
        """Return the `frames` that may show `room`; all of them if it is None."""
        return [
            frame
            for frame in frames
            if room is None
            or self._recognizer.classify_room(frame.rgb)[ROOMS.index(room)] > MIN_ROOM_PROBABILITY
        ]

    def ground_target(
        self,
        target: Target,
        frames: Sequence[Frame],
        min_frame_count: int = 1,
        verify_all: bool = False,
    ) -> Grounding:
        """Search `frames` in order, until `min_frame_count` of them clearly show `target`."""
        lists: list[list[Instance]] = []
        verify_all = verify_all or _has_filters(target)
        for frame in frames:
            instances = self._recognizer.find_instances(frame, target, verify_all=verify_all)
            lists.append(self._apply_qualifiers(self._confirm_instances(instances), target))
            if sum(each[0].logit > CONFIDENT_LOGIT for each in lists if each) >= min_frame_count:
                break
        # The best of several frames is more often a false positive than a single frame is.
        return Grounding.from_lists(lists, -np.log(max(len(lists), 1)))

    def _confirm_instances(self, instances: list[Instance]) -> list[Instance]:
        """Return one frame's `instances`, rejected if they are weak and a local model denies them.

        The model's errors are largely independent of the detector's and the finder's.
        """
        if not instances or instances[0].name in SURFACE_NAMES:
            return instances
        name, frame, _, logit = instances[0]
        if not 0 < logit < MAX_CONFIRMED_LOGIT or (model := self._get_model()).is_remote:
            return instances
        if (
            query_model(model, f"Is there {add_article(name)}?", [frame.rgb], "yes_no")[0].text
            == YES
        ):
            return instances
        return [each._replace(logit=min(each.logit, DENIED_LOGIT)) for each in instances]

    def _apply_qualifiers(self, instances: list[Instance], target: Target) -> list[Instance]:
        if not _has_filters(target):
            return instances
        matches = [
            instance
            for instance in instances
            if instance.logit > MIN_CANDIDATE_LOGIT and self._has_qualifiers(instance, target)
        ]
        if exclusion := target.exclusion:
            matches = [each for each in matches if not self._has_qualifiers(each, exclusion)]
        verified = [instance for instance in matches if instance.logit > 0]
        for modifier in target.modifiers:
            if verified and (key := SELECTION_KEYS.get(modifier)):
                return [max(verified, key=lambda instance: key(instance.box))]
        return matches

    def _has_qualifiers(self, instance: Instance, target: Target) -> bool:
        if target.relation and get_object_name(target.relation.anchor) not in SURFACE_NAMES:
            anchor = replace(target.relation.anchor, room=None)
            anchors = self._recognizer.find_instances(instance.frame, anchor)
            if not any(
                has_relation(instance.box, target.relation.preposition, other.box)
                for other in self._apply_qualifiers(anchors, anchor)
                if other.logit > MIN_CANDIDATE_LOGIT and not np.array_equal(other.box, instance.box)
            ):
                return False
        crops = [crop_image(instance.frame.rgb, instance.box, ATTRIBUTE_CROP_MARGIN)]
        if target.color:
            text = f"What color is the {instance.name}?"
            replies = query_model(self._get_model(), text, crops, "color")
            colors = target.color, SIMILAR_COLORS.get(target.color, target.color)
            if get_option_probability(replies, colors) < MIN_COLOR_PROBABILITY:
                return False
        if words := [word for word in target.modifiers if word not in SELECTION_KEYS]:
            text = f"Is the {instance.name} {' and '.join(words)}?"
            return query_model(self._get_model(), text, crops, "yes_no")[0].text == YES
        return True


def _has_filters(target: Target) -> bool:
    """Return whether `target` excludes some instances of its noun within one frame."""
    return bool(target.color or target.relation or target.modifiers or target.exclusion)
