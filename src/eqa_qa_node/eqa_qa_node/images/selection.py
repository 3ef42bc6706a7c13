"""Chooses the frames that the detector examines, because it takes a second for each."""

from collections.abc import Callable, Sequence

import numpy as np
from tqdm import tqdm

from eqa_core.results import View
from eqa_perception.frame_prediction import PerceptionModel
from eqa_perception.open_vocabulary import SiglipEmbedder
from eqa_perception.target_visibility import score_class_visibility, score_name_visibility
from eqa_qa_node.images.frames import has_detail
from eqa_qa_node.images.names import get_object_name
from eqa_qa_node.images.requests import ImageRequest

MAX_FRAMES_PER_TARGET = 6


def select_frame_indices(
    request: ImageRequest,
    views: Sequence[View],
    get_perception: Callable[[], PerceptionModel],
    embedder: SiglipEmbedder,
) -> list[int]:
    """Return the indices of the `views` that are the most likely to show the request's targets."""
    indices = [index for index, view in enumerate(views) if has_detail(view.crop_to_valid_pixels())]
    if len(indices) <= MAX_FRAMES_PER_TARGET * max(len(request.targets), 1):
        return indices[::-1]
    if not request.targets:
        positions = np.linspace(len(indices) - 1, 0, MAX_FRAMES_PER_TARGET).round().astype(int)
        return [indices[position] for position in positions]
    selected: list[int] = []
    for target in request.targets:
        progress = tqdm(indices, "scoring", unit="frame", delay=2, leave=False)
        candidates = (views[index] for index in progress)
        if target.label:
            scores = score_class_visibility(get_perception(), candidates, target.labels)
        else:
            scores = score_name_visibility(embedder, candidates, get_object_name(target))
        selected += [indices[rank] for rank in np.argsort(scores)[::-1][:MAX_FRAMES_PER_TARGET]]
    return list(dict.fromkeys(selected))
