"""When depth counts as a noisy sensor's."""

import numpy as np
import pytest

from eqa_core.results import View
from eqa_core.robot import DEFAULT_ROBOT
from eqa_perception.mapping.rectification import ViewRectifier

CLEAN_START = [0] * 4


@pytest.mark.parametrize(
    ("outlier_counts", "is_noisy"),
    [
        ([4], True),
        ([*CLEAN_START, 4, 4, 0, 4], False),
        ([*CLEAN_START, 4, 4, 4], True),
        ([*CLEAN_START, 20], True),
    ],
)
def test_few_outliers_count_only_at_the_start_or_in_consecutive_frames(outlier_counts, is_noisy):
    rectifier = ViewRectifier(DEFAULT_ROBOT, 128)
    for count in outlier_counts:
        depth = np.full((96, 128), 1.5, np.float32)
        depth[30, 4 + 6 * np.arange(count)] = 0.8
        rectifier.rectify_view(View(np.zeros((96, 128, 3), np.uint8), depth=depth))
    assert (rectifier.depth_noise > 0) == is_noisy
