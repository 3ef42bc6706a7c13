"""Deterministic evaluation of VideoNavQA models on the same questions."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from eqa_core import EqaError
from eqa_core.question import parse_tour
from eqa_core.question.templates import BINARY_CATEGORIES, CATEGORIES, TEMPLATES
from eqa_core.results import Evidence, View
from eqa_lab.distributed import parallel_map
from eqa_lab.evaluation.bootstrap import bootstrap_mean_interval
from eqa_lab.frame_sources import read_frames
from eqa_lab.video.baselines.config import BASELINE_MODELS, QUESTION_ONLY_MODELS, VideoBatch
from eqa_lab.video.baselines.network import load_video_model
from eqa_lab.video.clips import Clip, ClipSource
from eqa_lab.video.directory_format import write_video
from eqa_lab.video.features import compute_clip_features, encode_words, get_cached_encoder
from eqa_perception.devices import select_device
from eqa_qa_node.answerer import AnswererRouter

MAP_MODELS = ("tour", "tour-depth")  # colour only; colour, odometry and depth
ANSWER_GROUPS = {"yes/no": BINARY_CATEGORIES, "number": ("count",), "other": CATEGORIES[5:]}

_load_model = cache(load_video_model)


def parse_model_names(arguments: Sequence[str]) -> list[str]:
    """Return the distinct canonical model names; "all" expands to every model."""
    names = [name.lower().replace("_", "-").removeprefix("video-") for name in arguments]
    if unknown := set(names) - {*MAP_MODELS, *BASELINE_MODELS, "all"}:
        choices = ", ".join(MAP_MODELS + BASELINE_MODELS)
        raise EqaError(f"Unknown model {min(unknown)!r}. Choose from: {choices}.")
    return [*MAP_MODELS, *BASELINE_MODELS] if "all" in names else list(dict.fromkeys(names))


def evaluate_videos(
    sources: Sequence[ClipSource],
    models: Sequence[str],
    weights: Path | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> dict[str, dict[str, object]]:
    """Return each model's accuracy (a fraction): overall, by category and by answer group."""
    _load_answerer.cache_clear()
    _load_model.cache_clear()
    houses = parallel_map(partial(_score_house, models, weights, device), sources, workers, "house")
    tables = [np.array(rows) for rows in houses if rows]
    return {name: _summarize_model(tables, column) for column, name in enumerate(models, 1)}


def _score_house(
    models: Sequence[str], weights: Path | None, device: str, source: ClipSource
) -> list[list[int]]:
    """Return one row per question: its template index, then 1 or 0 (correct or not) per model."""
    rows = []
    for clip in source.iter_clips():
        get_features = cache(
            lambda feature_set, clip=clip: compute_clip_features(
                clip, get_cached_encoder(weights, device), None, feature_set
            )
        )
        predictions = [
            _answer_with_map(name, clip, weights, device)
            if name in MAP_MODELS
            else _answer_with_network(name, clip, get_features, weights, device)
            for name in models
        ]
        for clip_question, *answers in zip(clip.questions, *predictions, strict=True):
            rows.append(
                [
                    clip_question.template,
                    *(int(answer == clip_question.answer) for answer in answers),
                ]
            )
    return rows


@cache
def _load_answerer(weights: Path | None, device: str) -> AnswererRouter:
    return AnswererRouter(weights, device)


def map_clip(name: str, clip: Clip, answerer: AnswererRouter) -> Evidence:
    """Return the evidence of the model `name`. For `tour`, rendered frames are first compressed."""
    views = clip.load_observations(range(clip.frame_count))
    if name == MAP_MODELS[0]:
        frames = [view.rgb for view in views]
        views = list(map(View, _compress_frames(frames) if views[0].pose else frames))
    elif views[0].pose is None:
        raise EqaError(
            f"--model {name} requires odometry and depth, which video files lack. "
            "Pass a file from `eqa video dataset` to --dataset."
        )
    return answerer.map_frames(Evidence(tuple(views)))


def _compress_frames(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return `frames` as they are read from the MP4 file of `eqa video export`."""
    with TemporaryDirectory() as directory:
        write_video(path := Path(directory) / "tour.mp4", frames)
        return list(read_frames([path], max_frame_count=len(frames)))


def _answer_with_map(name: str, clip: Clip, weights: Path | None, device: str) -> list[str]:
    """Return one answer per question, using only its tokens. A guess does not count."""
    answerer, answers = _load_answerer(weights, device), []
    evidence = map_clip(name, clip, answerer)
    for clip_question in clip.questions:
        if not (question := parse_tour(text := " ".join(clip_question.words))):
            raise EqaError(
                f"--model {name} cannot parse {text!r:.80}. Add words.json to the data set."
            )
        answers.append(answerer.answer(question, evidence).text)
    return answers


@torch.inference_mode()
def _answer_with_network(
    name: str,
    clip: Clip,
    get_features: Callable[[str], torch.Tensor],
    weights: Path | None,
    device: str,
) -> list[str]:
    network = _load_model(name, weights, torch_device := select_device(device))
    tokens = encode_words(
        [clip_question.words for clip_question in clip.questions], network.config.words
    ).to(torch_device)
    videos = (
        None
        if name in QUESTION_ONLY_MODELS
        else VideoBatch.from_features([get_features(network.config.features)], torch_device)
    )
    return [network.config.answers[index] for index in network(tokens[None], videos)[0].argmax(-1)]


def _summarize_model(houses: Sequence[np.ndarray], column: int) -> dict[str, object]:
    table = np.concatenate(houses)
    categories = np.array([template.category for template in TEMPLATES])[table[:, 0]]

    def compute_accuracy(selected: Sequence[str]) -> float | None:
        correct = table[np.isin(categories, selected), column]
        return float(correct.mean()) if len(correct) else None

    return {
        "questions": len(table),
        "houses": len(houses),
        "accuracy": compute_accuracy(CATEGORIES),
        "interval": bootstrap_mean_interval([house[:, column] for house in houses]),
        "by_category": {category: compute_accuracy([category]) for category in CATEGORIES},
        "by_answer": {
            group: compute_accuracy(selected) for group, selected in ANSWER_GROUPS.items()
        },
    }
