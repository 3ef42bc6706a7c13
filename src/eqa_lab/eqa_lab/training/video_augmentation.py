"""Augmentation of tour questions by renaming the colours consistently."""

import numpy as np
import torch

from eqa_core.labels import COLOR_NAMES
from eqa_lab.training.replay import Batch
from eqa_lab.video.baselines.config import COLOR_CHANNELS
from eqa_lab.video.clips import Vocabulary


def permute_colors(batch: Batch, vocabulary: Vocabulary, rng: np.random.Generator) -> None:
    """Permute the colours in `batch`'s frames, tokens and answers at random, in place.

    A colour that is not both a word and an answer of `vocabulary` keeps its name.
    """
    names = [
        name for name in COLOR_NAMES if name in vocabulary.words and name in vocabulary.answers
    ]
    renamed = dict(zip(names, rng.permutation(names).tolist(), strict=True))
    sources = {new: old for old, new in renamed.items()}
    channels = batch["frames"][:, :, COLOR_CHANNELS]
    channels[:] = channels[:, :, [COLOR_NAMES.index(sources.get(n, n)) for n in COLOR_NAMES]]
    for key, strings in (("tokens", ("", *vocabulary.words)), ("answers", vocabulary.answers)):
        table = torch.arange(len(strings))
        for old, new in renamed.items():
            table[strings.index(old)] = strings.index(new)
        batch[key] = table[batch[key]]
