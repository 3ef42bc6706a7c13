"""Measurements of a back end that also detects objects of no known class."""

import numpy as np

from eqa_core.labels import CLASS_INDEX, UNKNOWN_OBJECT
from eqa_perception.mapping.measurement import FrameMeasurement


class OpenSetMeasurement(FrameMeasurement):
    """The class UNKNOWN_OBJECT is an object, except in invalid cells, where it is background."""

    @property
    def objectness(self) -> np.ndarray:
        return super().objectness + self.classes[:, CLASS_INDEX[UNKNOWN_OBJECT]] * self.is_valid
