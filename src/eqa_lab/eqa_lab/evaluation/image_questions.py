"""Scores answers against a CSV file of labelled questions about photos and footage."""

import csv
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from eqa_core import EqaError
from eqa_core.profile import Profile
from eqa_core.question.programs import NO
from eqa_core.results import NOT_FOUND, Answer, Answerer, Evidence
from eqa_lab.evaluation.metrics import compute_calibration_error
from eqa_lab.frame_selection import select_frames
from eqa_qa_node.images.description import normalize_name

REQUIRED_COLUMNS = ("source", "question", "accepted")
COUNT_KIND = "count"


class LabelledQuestion(NamedTuple):
    source: Path  # a photo, a directory of frames, or a video
    kind: str
    text: str
    accepted: tuple[str, ...]  # includes NOT_FOUND exactly if the object is absent


class ScoredAnswer(NamedTuple):
    question: LabelledQuestion
    answer: Answer
    cpu_seconds: float

    @property
    def is_correct(self) -> bool:
        """A list is judged by its first item, which may have more words, as "table lamp" does."""
        item = re.split(", | and ", self.answer.text)[0]
        return any(
            normalize_name(item) == normalize_name(accepted)
            or (item.endswith(f" {accepted}") and not accepted.isdigit())
            for accepted in self.question.accepted
        )


def read_questions(path: Path, image_directory: Path, split: str | None) -> list[LabelledQuestion]:
    """Return the rows of `split`, or all rows. Each `source` is relative to `image_directory`."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [
                {key.strip().lower(): value.strip() for key, value in row.items() if key}
                for row in csv.DictReader(file, restval="")
            ]
    except (OSError, UnicodeError, csv.Error) as error:
        raise EqaError(f"Cannot read {path} as UTF-8 CSV: {error}.") from None
    questions = []
    for row_number, row in enumerate(rows, 2):
        if not any(row.values()) or (split and row.get("split") != split):
            continue
        if missing := [column for column in REQUIRED_COLUMNS if not row.get(column)]:
            raise EqaError(f"Row {row_number} of {path} has no {missing[0]}.")
        if not (source := image_directory / row["source"]).exists():
            raise EqaError(f"Row {row_number} of {path} names {source}, which does not exist.")
        accepted = tuple(text.strip() for text in row["accepted"].lower().split("|"))
        questions.append(LabelledQuestion(source, row.get("kind") or "", row["question"], accepted))
    if not questions:
        raise EqaError(f"{path} has no questions{f' in the split {split!r}' if split else ''}.")
    return questions


def answer_questions(
    questions: Sequence[LabelledQuestion], answerer: Answerer, profile: Profile
) -> list[ScoredAnswer]:
    """Return the answers from each source's frames, without a map."""
    parsed = [profile.read(question.text) for question in questions]
    read_frames, scored = lru_cache(1)(lambda source: select_frames([source])), []
    for index, question in enumerate(tqdm(questions, "answering", delay=2, leave=False)):
        evidence = Evidence.from_frames(read_frames(question.source))
        start_time = time.process_time()
        answer = answerer.answer(parsed[index], evidence)
        scored.append(ScoredAnswer(question, answer, time.process_time() - start_time))
    return scored


def summarize_answers(scored: Sequence[ScoredAnswer]) -> dict[str, Any]:
    """Return the metrics. A rate without any question to compute it from is None."""
    absent = [each for each in scored if NOT_FOUND in each.question.accepted]
    counts = [each for each in scored if each.question.kind == COUNT_KIND]
    kinds = sorted({each.question.kind for each in scored} - {""})
    return {
        **_summarize_group(scored),
        "absent_questions": len(absent),
        "absent_as_seen": _compute_mean(
            [each.answer.found and each.answer.text not in (NO, "0") for each in absent]
        ),
        "nonzero_count_accuracy": _compute_mean(
            [each.is_correct for each in counts if "0" not in each.question.accepted]
        ),
        "kinds": {
            kind: _summarize_group([each for each in scored if each.question.kind == kind])
            for kind in kinds
        },
    }


def _summarize_group(scored: Sequence[ScoredAnswer]) -> dict[str, Any]:
    correct = np.array([each.is_correct for each in scored], float)
    confidences = np.array([each.answer.confidence for each in scored])
    return {
        "questions": len(scored),
        "accuracy": float(correct.mean()),
        "ece": compute_calibration_error(confidences, correct),
        "median_cpu_seconds": float(np.median([each.cpu_seconds for each in scored])),
    }


def _compute_mean(values: Sequence[bool]) -> float | None:
    return sum(values) / len(values) if values else None
