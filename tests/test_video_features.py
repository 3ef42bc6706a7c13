"""Object features of the VideoNavQA models, and weights that were trained on pooled features."""

import numpy as np
import pytest
import torch

from eqa_core.labels import CLASSES, COLOR_NAMES, OBJECTS, ROOMS
from eqa_lab.paper.reproduce import copy_weights
from eqa_lab.training import video_baselines
from eqa_lab.training.loop import Trainer, TrainingConfig
from eqa_lab.training.video_augmentation import permute_colors
from eqa_lab.video.baselines.config import (
    COLOR_CHANNELS,
    FEATURE_CHANNELS,
    LABEL_CHANNELS,
    VideoBatch,
)
from eqa_lab.video.baselines.network import load_video_model
from eqa_lab.video.clips import DEFAULT_VOCABULARY, split_tokens
from eqa_lab.video.features import encode_words
from eqa_lab.video.object_features import compute_object_features

CPU = torch.device("cpu")


def compute_features(*objects):
    """Return the features of a wall 2 m away, with a 3x3 patch per (class, colour, column)."""
    classes, colors = np.full((24, 32), CLASSES.index("wall")), np.zeros((24, 32), int)
    for label, color, column in objects:
        patch = np.s_[10:13, column : column + 3]
        classes[patch], colors[patch] = CLASSES.index(label), COLOR_NAMES.index(color)
    rooms = np.full((24, 32), ROOMS.index("kitchen"))
    maps = (
        np.moveaxis(np.eye(len(names))[indices], -1, 0)
        for names, indices in ((CLASSES, classes), (COLOR_NAMES, colors), (ROOMS, rooms))
    )
    return compute_object_features(*maps, np.full((1, 24, 32), np.log(2)))


def test_objects_in_one_cell_keep_their_own_colours_and_neighbours():
    features = compute_features(("cup", "red", 0), ("kettle", "blue", 3), ("cup", "tan", 28))
    cells = [cell for cell in features.reshape(len(features), -1).T if cell.any()]
    found = {
        (OBJECTS[cell[: len(OBJECTS)].argmax()], COLOR_NAMES[cell[COLOR_CHANNELS].argmax()]): cell[
            LABEL_CHANNELS + OBJECTS.index("kettle")
        ]
        for cell in cells
    }
    assert len(cells) == 3 and found.keys() == {("cup", "red"), ("kettle", "blue"), ("cup", "tan")}
    assert found["cup", "red"] > 0.5 and found["cup", "tan"] < 0.01
    assert not compute_features().any()


def test_colour_permutation_renames_frames_questions_and_answers_alike():
    words, answers = DEFAULT_VOCABULARY
    batch = {
        "frames": torch.from_numpy(compute_features(("cup", "red", 0)))[None, None],
        "tokens": torch.tensor([words.index("red") + 1, words.index("cup") + 1, 0]),
        "answers": torch.tensor([answers.index("red"), answers.index("yes")]),
    }
    permute_colors(batch, DEFAULT_VOCABULARY, np.random.default_rng(0))
    color = COLOR_NAMES[batch["frames"][0, 0, COLOR_CHANNELS].sum((1, 2)).argmax()]
    assert color != "red"
    assert batch["tokens"].tolist() == [words.index(color) + 1, words.index("cup") + 1, 0]
    assert [answers[index] for index in batch["answers"]] == [color, "yes"]


@pytest.mark.parametrize("colors", [("red", "blue"), ("blue", "red"), ("teal", "white")])
def test_shipped_mac_names_the_colour_of_the_object_that_is_asked_for(colors):
    network = load_video_model("mac", None, CPU)
    features = compute_features(("microwave", colors[0], 0), ("kettle", colors[1], 3))
    video = torch.from_numpy(255 * features).byte().expand(4, -1, -1, -1)
    questions = [split_tokens(f"what color is the {name}?") for name in ("microwave", "kettle")]
    tokens = encode_words(questions, network.config.words)
    logits = network(tokens[None], VideoBatch.from_features([video], CPU))[0]
    assert tuple(network.config.answers[index] for index in logits.argmax(-1)) == colors


def test_weights_and_progress_with_pooled_features_keep_them(tmp_path, monkeypatch):
    monkeypatch.setattr(video_baselines, "_load_sources", lambda _: ([], DEFAULT_VOCABULARY))
    copy_weights(initial := tmp_path / "initial", None, ["video-multi-hop"])
    copy_weights(output := tmp_path / "output", None, [])
    for initial_weights in (initial, None):  # --from, and then a resumed run
        config = TrainingConfig(output, 1, 0, CPU, initial_weights)
        trainer = Trainer(video_baselines.create_video_task("multi-hop", config), config)
        trainer.restore_checkpoint()
        assert trainer.network.config.input_channels == FEATURE_CHANNELS["pooled"]
        trainer.curves.append({"step": 1, "loss": 0})
        trainer.save_checkpoint()
