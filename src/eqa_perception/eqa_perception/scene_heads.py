"""The layout of the scene encoder's output, and its conversion to a FramePrediction."""

import numpy as np

from eqa_core.kernels import jit_kernel
from eqa_core.labels import CLASSES, COLORS, ROOMS
from eqa_perception.cell_grid import COLUMNS, ROWS
from eqa_perception.frame_prediction import FramePrediction

HEAD_CHANNELS = (len(CLASSES), len(COLORS), len(ROOMS), 1, 1, 1, 3, 3)  # of SceneEncoderOutput
LOG_DEPTH_ERROR_OFFSET = -2.0  # added to the `log_depth_error` head
LOG_DEPTH_ERROR_RANGE = -3, 1  # before LOG_DEPTH_ERROR_OFFSET
LOG_SIZE_RANGE = -4, 2  # 2 cm to 7 m
MAX_ABS_LOGIT = 60  # keeps exp() finite in float32, so softmax need not subtract the maximum
HEAD_COLUMNS = [
    slice(sum(HEAD_CHANNELS[:index]), sum(HEAD_CHANNELS[: index + 1]))
    for index in range(len(HEAD_CHANNELS))
]


def decode_heads(heads: np.ndarray) -> FramePrediction:
    """Return the prediction for the scene encoder's output on one frame."""
    heads = heads.reshape(ROWS, COLUMNS, -1)
    _, _, _, log_depth, log_error, same_room, offsets, log_sizes = (
        heads[..., columns] for columns in HEAD_COLUMNS
    )
    # One pass over the contiguous array is faster than one over each head that needs it.
    odds = heads.clip(-MAX_ABS_LOGIT, MAX_ABS_LOGIT, dtype=np.float32, order="C")
    np.exp(odds, out=odds)
    classes, colors, rooms = (_normalize_odds(odds, columns) for columns in HEAD_COLUMNS[:3])
    return FramePrediction(
        classes,
        colors=colors,
        rooms=rooms,
        log_depth=log_depth[..., 0],
        depth_error=np.exp(log_error[..., 0].clip(*LOG_DEPTH_ERROR_RANGE) + LOG_DEPTH_ERROR_OFFSET),
        same_room=(1 + np.tanh(same_room[..., 0] / 2)) / 2,
        offsets=offsets,
        log_sizes=log_sizes.clip(*LOG_SIZE_RANGE),
    )


def _normalize_odds(odds: np.ndarray, columns: slice) -> np.ndarray:
    probabilities = np.empty((ROWS, COLUMNS, columns.stop - columns.start), np.float32)
    _divide_by_sums(odds, np.uint64(columns.start), probabilities)
    return probabilities


@jit_kernel
def _divide_by_sums(odds: np.ndarray, first: np.uint64, probabilities: np.ndarray) -> None:
    """Unsigned indices let LLVM vectorise the inner loops."""
    count = np.uint64(probabilities.shape[2])
    for row in range(ROWS):
        for column in range(COLUMNS):
            total = np.float32(0)
            for k in range(count):
                total += odds[row, column, first + k]
            for k in range(count):
                probabilities[row, column, k] = odds[row, column, first + k] / total
