"""Confidence of answers from images, chosen on the tuning split of image_questions.csv."""

import numpy as np

PRESENCE_TEMPERATURE = 1.5  # the regression is overconfident outside its training data
MAX_PRESENCE_PROBABILITY = 0.99
# By form: the accuracy where a local model's own probability is 0, and where it is 1.
ACCURACY_RANGES = {
    "color": (0.8, 0.99),
    "yes_no": (0.5, 0.98),
    "location": (0.6, 0.95),
    "count": (0.4, 0.98),
    "list": (0.8, 0.98),
    "other": (0.75, 0.98),
}
SERVER_REPLY_PROBABILITY = 0.5  # a server gives none, and its model is not calibrated
MULTI_FRAME_COUNT_FACTOR = 0.8  # objects of one scene that never share a frame are missed


def compute_presence_probability(logit: float) -> float:
    """Return the probability that the frames show an object, given its detection's logit."""
    probability = 1 / (1 + np.exp(-logit / PRESENCE_TEMPERATURE))
    return float(np.clip(probability, 1 - MAX_PRESENCE_PROBABILITY, MAX_PRESENCE_PROBABILITY))


def compute_reply_accuracy(form: str, probability: float | None) -> float:
    """Return the probability that a reply is right, given that its object is in view."""
    low, high = ACCURACY_RANGES.get(form, ACCURACY_RANGES["other"])
    return low + (high - low) * (SERVER_REPLY_PROBABILITY if probability is None else probability)
