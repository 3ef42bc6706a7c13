"""Training of the VideoNavQA baselines. Every model gets the same clips in the same order."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional

from eqa_core import EqaError
from eqa_core.files import write_atomically
from eqa_lab import distributed
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.progress import get_progress_path
from eqa_lab.training.replay import Batch
from eqa_lab.training.split_checks import refuse_test_houses
from eqa_lab.training.video_augmentation import permute_colors
from eqa_lab.video.baselines.config import PRESETS, QUESTION_ONLY_MODELS, VideoBatch, VideoConfig
from eqa_lab.video.baselines.network import VideoNetwork
from eqa_lab.video.clips import DEFAULT_VOCABULARY, ClipSource, RenderedClipSource, Vocabulary
from eqa_lab.video.dataset_file import read_tours
from eqa_lab.video.directory_format import read_dataset_directory
from eqa_lab.video.features import compute_clip_features, encode_words, get_cached_encoder
from eqa_lab.video.generation import generate_tours
from eqa_perception.checkpoints import compute_weights_digest, load_network

VIDEOS_PER_BATCH = 16
QUESTIONS_PER_VIDEO = 8
QUESTIONS_PER_STEP = 70  # generated per training step, if no data set is given
QUESTIONS_PER_HOUSE = 280
LENGTH_BUCKET_SIZE = 400  # a batch is drawn from this many videos of similar length
LEARNING_RATE = 4e-3


def create_video_task(model: str, config: TrainingConfig) -> TrainingTask:
    """Return the `video-NAME` task for the baseline `model`."""
    sources, vocabulary = _load_sources(config)
    if config.dataset:
        refuse_test_houses(config.dataset, [source.name for source in sources])
    network = VideoNetwork(VideoConfig(model, *vocabulary, **_select_settings(model, config)))

    def generate_batches(_rng: np.random.Generator, start_step: int) -> Iterator[Batch]:
        clips = _load_clips(sources, vocabulary, network.config.features, config)
        clips.sort(key=lambda clip: len(clip[0]))
        rng = np.random.default_rng([config.seed, start_step, distributed.get_rank()])
        while True:
            indices = rng.integers(len(clips)) + rng.integers(
                LENGTH_BUCKET_SIZE, size=VIDEOS_PER_BATCH
            )
            selected = [clips[index] for index in indices % len(clips)]
            rows = [
                rng.choice(len(clip[2]), QUESTIONS_PER_VIDEO, len(clip[2]) < QUESTIONS_PER_VIDEO)
                for clip in selected
            ]
            tokens = [clip[1][row].T for clip, row in zip(selected, rows, strict=True)]
            batch = {
                "tokens": torch.nn.utils.rnn.pad_sequence(tokens, True).mT.long(),
                "answers": torch.stack(
                    [clip[2][row] for clip, row in zip(selected, rows, strict=True)]
                ),
                **VideoBatch.from_features([clip[0] for clip in selected], config.device)._asdict(),
            }
            if network.config.features == "objects":
                permute_colors(batch, vocabulary, rng)
            yield {key: value.to(config.device) for key, value in batch.items()}

    def compute_losses(batch: Batch) -> dict[str, Tensor]:
        videos = (
            None
            if model in QUESTION_ONLY_MODELS
            else VideoBatch(*(batch[key] for key in VideoBatch._fields))
        )
        logits, answers = network(batch["tokens"], videos).flatten(0, 1), batch["answers"].flatten()
        accuracy = (logits.argmax(-1) == answers).float().mean()
        return {"loss": functional.cross_entropy(logits.float(), answers), "accuracy": accuracy}

    return TrainingTask(f"video-{model}", network, LEARNING_RATE, generate_batches, compute_losses)


def _select_settings(model: str, config: TrainingConfig) -> dict[str, Any]:
    """Return the preset's settings. Resumed or initial weights keep the features that they have."""
    name, settings = f"video-{model}", PRESETS[config.preset]
    is_resumed = (
        get_progress_path(config.output_directory, name).exists()
        and (config.output_directory / f"{name}.safetensors").exists()
    )
    if directory := config.output_directory if is_resumed else config.initial_weights:
        features = load_network(VideoNetwork, VideoConfig, directory, name).config.features
        if (config.preset, features) == ("small", "pooled"):  # `small` before release 0.6.0
            return PRESETS["pooled"]
        return {**settings, "features": features}
    return settings


def _load_sources(config: TrainingConfig) -> tuple[Sequence[ClipSource], Vocabulary]:
    if config.dataset and config.dataset.is_dir():
        return read_dataset_directory(config.dataset, "train")
    if config.dataset:
        return [
            RenderedClipSource(house) for house in read_tours(config.dataset)
        ], DEFAULT_VOCABULARY
    return _generate_sources(config.steps * QUESTIONS_PER_STEP, config.seed), DEFAULT_VOCABULARY


@lru_cache(1)
def _generate_sources(question_count: int, seed: int) -> Sequence[ClipSource]:
    houses = range(-(-question_count // QUESTIONS_PER_HOUSE))
    return [RenderedClipSource(house) for house in generate_tours(houses, question_count, seed)]


def _load_clips(
    sources: Sequence[ClipSource], vocabulary: Vocabulary, feature_set: str, config: TrainingConfig
) -> list[tuple[Tensor, ...]]:
    """Return each clip's features, tokens and answers, cached per house under `tape/`."""
    digest = compute_weights_digest(config.output_directory, "object_encoder")
    cache_house = partial(
        _cache_features,
        config.output_directory,
        str(config.device),
        vocabulary,
        digest,
        feature_set,
    )
    clips = []
    for path in distributed.parallel_map(cache_house, sources, None, "house"):
        tensors = load_file(path)
        for index in range(len(tensors) // 3):
            clips.append(tuple(tensors[f"{key}{index}"] for key in "vqa"))
    if not clips:
        raise EqaError(f"--dataset {config.dataset} has no training questions.")
    return clips


def _cache_features(
    directory: Path,
    device: str,
    vocabulary: Vocabulary,
    digest: str,
    feature_set: str,
    source: ClipSource,
) -> str:
    cache_key = hashlib.sha256(json.dumps([repr(source), vocabulary, digest]).encode()).hexdigest()
    path = directory / "tape" / f"video_{cache_key[:20]}_{feature_set}.safetensors"
    if not path.exists():
        rng, tensors = np.random.default_rng(zlib.crc32(cache_key.encode())), Batch()
        for index, clip in enumerate(source.iter_clips()):
            tensors |= {
                f"v{index}": compute_clip_features(
                    clip, get_cached_encoder(directory, device), rng, feature_set
                ).contiguous(),
                f"q{index}": encode_words(
                    [question.words for question in clip.questions], vocabulary.words
                ),
                f"a{index}": torch.tensor(
                    [vocabulary.answers.index(question.answer) for question in clip.questions]
                ),
            }
        write_atomically(path, save(tensors))
    return str(path)
