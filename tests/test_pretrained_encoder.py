"""The pretrained encoder and its training data, on a tiny random DINOv2 that needs no download."""

import numpy as np
import pytest
import torch
import transformers

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX
from eqa_core.profile import Profile
from eqa_core.results import View
from eqa_core.weights import find_weights_file, get_default_weights_directory
from eqa_lab.training.augmentation import mirror_frames
from eqa_lab.training.sensor_frames import capture_realistic_frames, label_frames
from eqa_lab.training.stages import train_stages
from eqa_perception.backends import load_map_perception
from eqa_perception.backends.pretrained_encoder import load_pretrained_encoder, prepare_inputs
from eqa_perception.backends.scene_encoder import decode_heads
from eqa_perception.dino import IMAGENET_MEAN, IMAGENET_STD, load_backbone
from eqa_perception.frame_prediction import FramePrediction
from eqa_perception.pretrained_encoder import PretrainedEncoder, PretrainedEncoderConfig
from eqa_sim_bridge.sensors.rigs import SensorRig
from eqa_sim_bridge.world import World
from rooms import build_two_room_house, make_placement

CPU = torch.device("cpu")
WIDTH, LAYER_COUNT = 64, 2


@pytest.fixture(scope="module")
def reference():
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=WIDTH, num_hidden_layers=LAYER_COUNT, num_attention_heads=1, image_size=70
    )
    model = transformers.Dinov2Model(config).eval().requires_grad_(False)
    for parameter in model.parameters():  # biases and layer scales start as constants
        parameter += 0.1 * torch.randn_like(parameter)
    return model


@pytest.fixture(scope="module")
def backbone_directory(reference, tmp_path_factory):
    directory = tmp_path_factory.mktemp("backbone")
    reference.save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="module")
def living_room():
    return World(build_two_room_house(make_placement("sofa", 3.3, 1.3, (0.9, 1.9, 0.85))))


def test_backbone_matches_transformers(reference, backbone_directory):
    rgb = torch.rand(2, 3, 168, 224) * 255
    mean, std = (torch.tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
    tokens = load_backbone(backbone_directory)(rgb, [LAYER_COUNT])
    assert torch.allclose(tokens, reference((rgb - mean) / std).last_hidden_state, atol=1e-3)


def test_other_model_type_is_rejected(tmp_path):
    transformers.ViTConfig().save_pretrained(tmp_path)
    with pytest.raises(EqaError, match="model_type 'vit'; expected a DINOv2"):
        load_backbone(str(tmp_path))


def test_shipped_encoder_rejects_another_backbone(backbone_directory):
    with pytest.raises(EqaError, match="eqa train pretrained_encoder --backbone"):
        load_pretrained_encoder(backbone_directory, None, CPU)


@torch.no_grad()
def test_merged_adapters_give_the_same_output(backbone_directory):
    network = PretrainedEncoder(PretrainedEncoderConfig(WIDTH, LAYER_COUNT, adapter_rank=2)).eval()
    network.set_backbone(load_backbone(backbone_directory))
    inputs = torch.randint(256, (1, 168, 224, 3)).byte(), torch.ones(1, 96, 128), torch.ones(1)
    without_adapters = network(*inputs)
    for adapter in network.adapters:
        for weight in adapter.up:
            weight.normal_()
    expected = network(*inputs)
    network.merge_adapters()
    assert (expected - without_adapters).abs().max() > 0.01
    assert torch.allclose(network(*inputs), expected, atol=1e-3)


def test_trained_encoder_runs_quantized_as_in_pytorch(tmp_path, backbone_directory, living_room):
    train_stages(tmp_path, ["pretrained_encoder"], 1, 0, "cpu", backbone=backbone_directory)
    frame = living_room.viewer.render([(1, 1.3, 0)], Camera()).get_frame(0)
    view = View(frame.rgb, depth=frame.depth, camera_height=0.6)
    model = load_map_perception(Profile("pretrained", backbone_directory), tmp_path, CPU)
    network = load_pretrained_encoder(backbone_directory, tmp_path, CPU)
    expected = decode_heads(network(*map(torch.from_numpy, prepare_inputs(view))).numpy())
    error = np.abs(model.predict_frame(view).offsets - expected.offsets).mean()
    assert error < 0.1 * expected.offsets.std()


def test_only_confident_floor_is_drivable():
    classes = np.zeros((24, 32, 2), np.float32)
    classes[:, :16], classes[:, 16:] = (0.9, 0.1), (0.6, 0.4)
    prediction = FramePrediction(classes, ("floor", "sofa"), min_floor_probability=0.8)
    assert (prediction.segment_pixels() == CLASS_INDEX["floor"]).all()
    is_drivable = prediction.segment_for_driving() == CLASS_INDEX["floor"]
    assert is_drivable[:, :62].all()
    assert not is_drivable[:, 66:].any()


def test_weights_without_the_encoder_use_the_shipped_one(untrained_weights, tmp_path):
    name = "pretrained_encoder.safetensors"
    assert find_weights_file(untrained_weights, name) == get_default_weights_directory() / name
    with pytest.raises(EqaError, match="is missing"):
        find_weights_file(tmp_path, name)


@pytest.mark.parametrize("is_realistic", [False, True])
def test_mirrored_labels_locate_the_sofa(living_room, is_realistic):
    """A cell's ray, its depth in the (mirrored) image and its offset must add up to the centre."""
    rng, camera, poses = np.random.default_rng(0), Camera(), np.array([(1.0, 1.0, 0.0)] * 2)
    rig = SensorRig(camera, camera)
    captured = is_realistic and capture_realistic_frames(living_room, poses, rig, (128, 96), rng)
    batch = mirror_frames(label_frames(living_room, poses, camera, rng, captured or None))
    sofa = next(instance for instance in living_room.house.instances if instance.label == "sofa")
    forward, left = sofa.box.mean(axis=0)[:2] - 1
    rays = Camera(32, 24).compute_rays().reshape(-1, 3)
    for index, sign in enumerate((-1, 1)):
        is_sofa = (batch["classes"][index] == CLASS_INDEX["sofa"]).numpy()
        cells = batch["cells"][index].numpy()[is_sofa]
        depth = batch["depth"][index].float().numpy()[2::4, 2::4].reshape(-1, 1)[cells]
        centres = rays[cells] * depth + batch["offsets"][index].numpy()[is_sofa]
        assert np.median(centres, axis=0)[:2] == pytest.approx((forward, sign * left), abs=0.1)
