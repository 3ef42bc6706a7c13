"""The frequency of each answer to each question in the training houses.

The counts define EQA v1's entropy filter and the answer distribution without observations.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from eqa_core.errors import EqaError
from eqa_core.files import write_atomically
from eqa_core.labels import ANSWERS, COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.question import Question
from eqa_core.weights import find_weights_file

FILE_NAME = "census.json"
FORMAT_VERSION = 1
MIN_OCCURRENCE_COUNT = 4
MIN_NORMALIZED_ENTROPY = 0.5
POSSIBLE_ANSWERS = {
    "location": ROOMS,
    "color": COLOR_NAMES,
    "color_room": COLOR_NAMES,
    "preposition": OBJECTS,
}


@dataclass
class AnswerPrior:
    counts: dict[str, Counter[str]] = field(default_factory=dict)  # keyed by question text

    def add_answer(self, question: Question, answer: str) -> None:
        self.counts.setdefault(question.text, Counter())[answer] += 1

    def passes_entropy_filter(self, question: Question) -> bool:
        """Return whether `question` reaches MIN_OCCURRENCE_COUNT and MIN_NORMALIZED_ENTROPY."""
        counts = self.counts.get(question.text, Counter())
        total = counts.total()
        if total < MIN_OCCURRENCE_COUNT or len(counts) < 2:
            return False
        entropy = -sum(count / total * math.log(count / total) for count in counts.values())
        return entropy / math.log(len(counts)) >= MIN_NORMALIZED_ENTROPY

    def compute_probabilities(self, question: Question) -> list[float]:
        """Return a probability for each of ANSWERS. The possible answers share one pseudo-count."""
        counts = self.counts.get(question.text, Counter())
        possible = POSSIBLE_ANSWERS[question.kind]
        total = counts.total() + 1
        return [(counts[name] + (name in possible) / len(possible)) / total for name in ANSWERS]

    def save(self, directory: Path) -> None:
        content = json.dumps({"version": FORMAT_VERSION, "counts": self.counts}, sort_keys=True)
        write_atomically(directory / FILE_NAME, content.encode())


def load_answer_prior(directory: Path | None = None) -> AnswerPrior:
    """Return the prior in a weights `directory`; None selects the shipped weights.

    Callers share the result, and must not add answers to it.
    """
    path = find_weights_file(directory, FILE_NAME)
    try:
        return _parse_answer_prior(path, path.read_bytes())
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise EqaError(f"{path} is damaged ({error!r}). Restore it, or train again.") from error


@lru_cache(1)
def _parse_answer_prior(path: Path, content: bytes) -> AnswerPrior:
    stored = json.loads(content)
    if stored["version"] != FORMAT_VERSION:
        raise EqaError(
            f"{path} has format {stored['version']}; this release reads {FORMAT_VERSION}."
        )
    return AnswerPrior(
        {
            text: Counter({answer: int(count) for answer, count in counts.items()})
            for text, counts in stored["counts"].items()
        }
    )
