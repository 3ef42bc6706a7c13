"""The pretrained profile, with the smallest language model. The first run downloads 600 MB."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import DRIVABLE_CLASS_INDICES
from eqa_core.motion import Pose
from eqa_core.profile import Profile
from eqa_core.question import parse
from eqa_core.results import View
from eqa_lab.frame_sources import read_frames
from eqa_lab.training.stages import train_stages
from eqa_perception.backends.pretrained import PretrainedModel
from eqa_perception.language import Prompt
from eqa_perception.language.local import load_local_model
from eqa_perception.open_vocabulary import CROP_INPUT_PIXELS, SiglipEmbedder
from eqa_qa_node.answerer import load_answerer
from eqa_sim_bridge.world import World
from pemr_nav.navigators import load_navigator
from rooms import build_two_room_house, make_placement

PROFILE = Profile("pretrained", language_model="HuggingFaceTB/SmolVLM-256M-Instruct")
CORRIDOR = Path(__file__).parents[2] / "shared/data/corridor"
TINY_ENCODER_CONFIG = {"hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1}


@pytest.fixture(scope="module")
def answerer():
    try:
        router = load_answerer(None, "cpu", PROFILE)
        _ = router.language_answerer.perception_model, router.language_answerer.language_model
    except EqaError as error:
        if "Cannot load the model" not in str(error):
            raise
        pytest.skip(str(error))
    return router


@pytest.fixture(scope="module")
def living_room():
    return World(
        build_two_room_house(make_placement("sofa", 3.3, 1.3, (0.9, 1.9, 0.85), color="green"))
    )


def predict_labels_and_depth(answerer, frames, height):
    model = answerer.frame_answerer.perception_model
    predictions = [model.predict_frame(View(rgb, camera_height=height)) for rgb in frames]
    labels = np.array([prediction.classes.argmax(-1) for prediction in predictions])
    return labels, np.array([prediction.log_depth for prediction in predictions])


@pytest.mark.parametrize("height", [0.3, 1.4])
def test_pretrained_model_predicts_floor_and_depth_at_each_camera_height(answerer, world, height):
    poses = world.sample_poses(np.random.default_rng(0), 6)
    rgb = world.viewer.render(poses, Camera(384, 288, mount_height=height)).rgb
    truth = world.viewer.render(poses, Camera(32, 24, mount_height=height))
    labels, log_depth = predict_labels_and_depth(answerer, rgb, height)
    floor = np.isin(labels, DRIVABLE_CLASS_INDICES)
    assert (floor == np.isin(truth.classes, DRIVABLE_CLASS_INDICES)).mean() > 0.9
    assert np.abs(log_depth - np.log(truth.depth)).mean() < 0.35


@pytest.mark.skipif(not CORRIDOR.exists(), reason="the corridor photographs are missing")
def test_pretrained_model_predicts_real_floor_only_below_horizon(answerer):
    labels, _ = predict_labels_and_depth(answerer, read_frames([CORRIDOR])[::6], 0.5)
    floor = np.isin(labels, DRIVABLE_CLASS_INDICES)
    assert floor[:, :8].mean() < 0.02 < 0.3 < floor[:, -3:].mean()


def test_local_chat_model_chooses_an_option_and_generates_text(answerer, living_room):
    model = answerer.language_answerer.language_model
    images = list(living_room.viewer.render([(1, 1.3, 0)], Camera(384, 288)).rgb)
    replies = model.generate_replies(Prompt("What color is the sofa?", images, ("red", "green")))
    assert [reply.text for reply in replies] == ["green", "red"]
    assert sum(reply.probability for reply in replies) == pytest.approx(1)
    (free,) = model.generate_replies(Prompt("Is the sofa red or green? <image>", images))
    assert "green" in free.text.lower()
    assert 0 < free.probability <= 1


@pytest.mark.usefixtures("answerer")
def test_policy_navigator_runs_with_pretrained_profile(living_room):
    navigator = load_navigator("pemr", device="cpu", profile=PROFILE)
    with pytest.raises(EqaError, match="needs pemr-map"):
        navigator.reset(PROFILE.read("where is the guitar?").navigation_goal)
    navigator.reset(parse("where is the sofa"), 0.3)
    frame = living_room.viewer.render([(1, 1.3, 0)], Camera(mount_height=0.3)).get_frame(0)
    assert navigator.decide(View(frame.rgb), False).probabilities.sum() == pytest.approx(1)
    assert (navigator.get_masks().classes == frame.classes).mean() > 0.7


@pytest.mark.usefixtures("answerer")
def test_map_navigator_runs_with_pretrained_profile(living_room):
    navigator = load_navigator("pemr-map", device="cpu", profile=replace(PROFILE, finder=""))
    navigator.reset(parse("where is the sofa"), 0.3)
    frame = living_room.viewer.render([(1, 1.3, 0)], Camera(384, 288, mount_height=0.3)).get_frame(
        0
    )
    navigator.decide(View(frame.rgb, Pose(1, 1.3, 0), frame.depth), False)
    assert "sofa" in [marker.name for marker in navigator.get_map_snapshot().markers]
    assert (navigator.get_masks().classes == frame.classes[1::3, 1::3]).mean() > 0.7


@pytest.mark.usefixtures("answerer")
def test_trained_heads_load(tmp_path):
    train_stages(tmp_path, ["pretrained_heads"], 2, 0, "cpu")
    model = PretrainedModel(PROFILE, tmp_path, torch.device("cpu"))
    assert np.isfinite(model.predict_frame(View(np.zeros((9, 9, 3), np.uint8))).classes).all()


def test_siglip_embedder_matches_the_model_and_caches_many_names(tmp_path, monkeypatch):
    config = transformers.SiglipConfig(
        text_config=TINY_ENCODER_CONFIG, vision_config=TINY_ENCODER_CONFIG
    )
    model = transformers.SiglipModel(config).eval()
    model.save_pretrained(tmp_path)
    words = Tokenizer(models.WordLevel({"?": 0, "a photo of a cat": 1}, unk_token="?"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    embedder = SiglipEmbedder(str(tmp_path), torch.device("cpu"))
    rgb = np.random.default_rng(0).integers(256, size=(*[CROP_INPUT_PIXELS] * 2, 3), dtype=np.uint8)
    with torch.inference_mode():
        expected = model(
            tokenizer(
                ["a photo of a cat"], padding="max_length", max_length=64, return_tensors="pt"
            ).input_ids,
            torch.from_numpy(rgb).permute(2, 0, 1)[None] / 127.5 - 1,
            interpolate_pos_encoding=True,
        )
    assert embedder.embed_image(rgb) @ expected.image_embeds[0].numpy() > 0.99
    names = ["cat", *"abcdefghijklmnopqrst"]
    assert embedder.embed_names(names)[0] == pytest.approx(
        expected.text_embeds[0].numpy(), abs=1e-5
    )
    monkeypatch.setattr(embedder, "_encode_prompts", None)
    assert embedder.embed_names(names)[0] == pytest.approx(
        expected.text_embeds[0].numpy(), abs=1e-5
    )


@pytest.mark.usefixtures("answerer")
def test_finder_loads_only_when_a_name_or_a_crop_needs_it(tmp_path):
    profile = replace(PROFILE, finder=str(tmp_path))
    navigator = load_navigator("pemr-map", device="cpu", profile=profile)
    navigator.reset(profile.read("is the oven open?").navigation_goal)
    with pytest.raises(EqaError, match="Cannot load the model"):
        navigator.reset(profile.read("where is the guitar?").navigation_goal)


@torch.inference_mode()
def test_blip_returns_ranked_answers_with_probabilities(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "green"]
    ids = {"vocab_size": len(words), "bos_token_id": 2, "sep_token_id": 3}
    config = transformers.BlipConfig(
        text_config=TINY_ENCODER_CONFIG | ids, vision_config=TINY_ENCODER_CONFIG
    )
    model = transformers.BlipForQuestionAnswering(config)
    head = model.text_decoder.cls.predictions
    head.decoder.weight.zero_()
    head.decoder.bias.copy_(torch.tensor([0, 0, 0, 0.6, 0, 0.1, 0.3]).clamp(min=1e-9).log())
    model.save_pretrained(tmp_path)
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(words)})
    image_processor = transformers.BlipImageProcessor()
    transformers.BlipProcessor(image_processor, tokenizer).save_pretrained(tmp_path)

    blip = load_local_model(str(tmp_path), torch.device("cpu"), 1)
    prompt = Prompt("what color?", [np.zeros((9, 9, 3), np.uint8)])
    assert blip.generate_replies(prompt._replace(options=("red", "green"))) == [
        ("green", pytest.approx(0.75)),
        ("red", pytest.approx(0.25)),
    ]
    assert blip.generate_replies(prompt)[0] == ("green", pytest.approx(0.3 * 0.6))


def test_unsupported_language_model_is_rejected(tmp_path):
    transformers.BlipConfig().save_pretrained(tmp_path)
    with pytest.raises(EqaError, match="expected BlipForQuestionAnswering, or"):
        load_local_model(str(tmp_path), torch.device("cpu"), 1)


def test_empty_model_directory_is_rejected(tmp_path):
    with pytest.raises(EqaError, match="Cannot load the model"):
        PretrainedModel(Profile("pretrained", str(tmp_path)), None, torch.device("cpu"))
