from dataclasses import dataclass

import cv2
import numpy as np
import pytest
import torch

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX, COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.question import Question, parse
from eqa_core.results import Evidence, View
from eqa_perception.batch_encoder import BatchEncoder
from eqa_perception.compiled import compile_network
from eqa_perception.devices import select_device
from eqa_perception.layers import freeze_network
from eqa_perception.object_encoder import ObjectEncoder, ObjectEncoderConfig, load_object_encoder
from eqa_perception.policy_input import (
    Channel,
    build_policy_input,
    decode_depth,
    dequantize_channels,
)
from eqa_perception.question_encoder import tokenize_questions
from eqa_perception.question_tokens import MAX_QUESTION_TOKENS
from eqa_qa_node.answerer import load_answerer
from pemr_nav.navigators import load_navigator

CPU = torch.device("cpu")
SOFA = parse("what color is the sofa in the gym")


@pytest.fixture(scope="module")
def frames(world):
    return world.renderer.render(world.sample_poses(np.random.default_rng(0), 8), Camera()).rgb


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return ObjectEncoder(ObjectEncoderConfig())


def test_sampled_cells_match_the_dense_output(encoder, frames):
    rgb, cells = torch.from_numpy(frames), torch.randint(24 * 32, (len(frames), 50))
    dense = encoder(rgb).classes.flatten(1, 2)
    expected = torch.stack([row[indices] for row, indices in zip(dense, cells, strict=True)])
    assert torch.allclose(encoder(rgb, cells).classes, expected, atol=1e-4)


def test_freeze_network_preserves_outputs(encoder, frames):
    rgb = torch.from_numpy(frames)
    encoder(rgb)  # updates the batch norm statistics
    expected = encoder.eval()(rgb).classes
    assert torch.allclose(freeze_network(encoder, CPU)(rgb).classes, expected, atol=1e-4)


def test_batch_encoder_matches_pytorch_at_any_batch_size(frames):
    batch_encoder, reference = BatchEncoder(None, CPU), load_object_encoder(None, CPU)
    for rgb in (frames[:1], frames[:3], frames):
        actual, expected = batch_encoder.encode_frames(rgb), reference(torch.from_numpy(rgb))
        for name in ("classes", "colors", "rooms", "log_depth"):
            assert torch.allclose(getattr(actual, name), getattr(expected, name), atol=1e-4)


@dataclass
class ScaleConfig:
    factor: float


class AffineNetwork(torch.nn.Module):
    def __init__(self, factor, offset, weight):
        super().__init__()
        self.config = ScaleConfig(factor)
        self.register_buffer("offset", torch.tensor(offset), persistent=False)
        self.weight = torch.nn.Parameter(torch.tensor(weight), requires_grad=False)

    def forward(self, x):
        return x * self.config.factor * self.weight + self.offset


def test_onnx_cache_is_keyed_by_config_buffers_and_weights():
    for factor, offset, weight in [
        (2.0, 1.0, 5.0),
        (3.0, 1.0, 5.0),
        (3.0, 4.0, 5.0),
        (3.0, 4.0, 6.0),
    ]:
        compiled = compile_network(AffineNetwork(factor, offset, weight), [torch.zeros(1)])
        assert compiled(np.ones(1, np.float32)) == [factor * weight + offset]


def test_policy_input_quantizes_the_encoder_output(encoder, frames):
    with torch.no_grad():
        encoder_output = encoder(torch.from_numpy(frames[:2]))
    policy_input = build_policy_input(encoder_output, [SOFA, parse("where is the bed")])
    channels, classes = dequantize_channels(policy_input), encoder_output.classes.softmax(-1)
    for index, name in enumerate(["sofa", "bed"]):
        expected = classes[index, ..., CLASS_INDEX[name]].sqrt()
        assert torch.allclose(channels[index, ..., Channel.TARGET], expected, atol=0.003)
    assert torch.equal(policy_input[..., Channel.COLOR].long(), encoder_output.colors.argmax(-1))
    depth = encoder_output.log_depth[..., 0].exp().clamp(0.15, 15)
    assert torch.allclose(decode_depth(channels[..., Channel.DEPTH]), depth, rtol=0.01)
    assert channels[0, ..., Channel.TARGET_ROOM].any()
    assert not channels[1, ..., Channel.TARGET_ROOM].any()


def test_tokenization_is_unique_per_question():
    questions = [Question("preposition", o, room, "next to") for o in OBJECTS for room in ROOMS]
    questions += [Question(kind, o) for o in OBJECTS for kind in ("location", "color")]
    assert tokenize_questions(questions).unique(dim=0).shape == (
        len(questions),
        MAX_QUESTION_TOKENS,
    )


@pytest.mark.parametrize("name", ["pemr", "pacman", "random"])
def test_navigator_reset_clears_episode_state(untrained_weights, frames, name):
    navigator = load_navigator(name, untrained_weights, "cpu")

    def run_navigator():
        navigator.reset(SOFA)
        decisions = [navigator.decide(View(frame), collided=False) for frame in frames]
        return [(d.action, np.asarray(d.probabilities).tolist()) for d in decisions]

    assert run_navigator() == run_navigator()


def test_votes_accumulate_over_the_first_k_steps(untrained_weights, frames):
    navigator = load_navigator("pemr", untrained_weights, "cpu")
    navigator.reset(SOFA)
    assert navigator.get_masks() is None
    for step, frame in enumerate(frames[:5]):
        decision = navigator.decide(View(frame), collided=False)
        assert decision.votes.sum(1) == pytest.approx(1.0 * (np.arange(4) <= step), abs=1e-5)
        assert decision.fragment[0] == decision.votes[0].argmax()
    assert navigator.get_masks().path.shape == navigator.get_masks().classes.shape == (96, 128)


def test_answerer_accepts_any_frame_size_and_rejects_invalid_frames(untrained_weights, frames):
    answerer = load_answerer(untrained_weights, "cpu")
    large = [cv2.resize(frame, None, None, 5, 5, cv2.INTER_NEAREST) for frame in frames[:3]]
    answer = answerer.answer(SOFA, Evidence.from_frames(large))
    assert answer == answerer.answer(SOFA, Evidence.from_frames(frames[:3]))
    assert (answer.text if answer.found else answer.guess) in COLOR_NAMES
    assert (len(answer.attention), sum(answer.attention)) == pytest.approx((3, 1))
    for invalid_frames in ([], list(frames), [frames[0][..., 0]], [frames[0] / 255]):
        with pytest.raises(EqaError, match="frame"):
            answerer.answer(SOFA, Evidence.from_frames(invalid_frames))


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99"])
def test_select_device_rejects_unavailable_devices(name):
    with pytest.raises(EqaError, match=name):
        select_device(name)
