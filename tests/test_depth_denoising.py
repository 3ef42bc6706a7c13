"""Stixels, hole filling and stereo shadows, on depth images with a closed form."""

import cv2
import numpy as np
import pytest

from eqa_core.camera import Camera
from eqa_perception.mapping.depth_holes import find_stereo_shadows, inpaint_depth
from eqa_perception.mapping.stixels import fit_stixels

RAYS = Camera().compute_rays()
SHAPE = Camera.height, Camera.width
NOISE_PER_METRE = 0.007


def compute_wall_and_floor(camera_height):
    """Return the inverse depth of the wall x = 4 + y / 2 and the floor, and the wall's mask."""
    wall, floor = (1 - RAYS[..., 1] / 2) / 4, -RAYS[..., 2] / camera_height
    return np.maximum(wall, floor).astype(np.float32), wall > floor


def test_stixels_reduce_correlated_noise_on_an_oblique_wall():
    truth, is_wall = compute_wall_and_floor(1.0)
    field = cv2.resize(np.random.default_rng(0).standard_normal((18, 24)), SHAPE[::-1])
    inverse = (truth + NOISE_PER_METRE * field / field.std()).astype(np.float32)
    fit_stixels(inverse, NOISE_PER_METRE, 1.0)
    assert np.sqrt(np.mean((inverse - truth)[is_wall] ** 2)) < NOISE_PER_METRE / 2


@pytest.mark.parametrize("camera_height", [0.25, 1.0, 1.6])
def test_stixels_preserve_the_floor_a_thin_pole_and_invalid_pixels(camera_height):
    truth, is_wall = compute_wall_and_floor(camera_height)
    truth[10:50, 40], truth[20:30, 80:90], truth[20:30, 100:110] = 0.5, 0, -1
    inverse = truth.copy()
    fit_stixels(inverse, NOISE_PER_METRE, camera_height)
    is_preserved = ~is_wall | (truth <= 0) | (truth == 0.5)
    assert inverse[is_preserved] == pytest.approx(truth[is_preserved], abs=1e-6)
    assert inverse == pytest.approx(truth, abs=1e-3)


def test_inpainting_puts_the_depth_edge_at_the_colour_edge():
    truth, rgb = np.full(SHAPE, 3, np.float32), np.full((*SHAPE, 3), 200, np.uint8)
    truth[:, 60:], rgb[:, 60:] = 1, (200, 40, 40)
    depth = truth.copy()
    depth[:40, 50:62], depth[50:, 58:70] = 0, np.nan
    assert (inpaint_depth(depth, rgb.repeat(2, 0).repeat(2, 1)) == truth).all()


def test_inpainting_gives_a_black_object_none_of_the_background_depth():
    depth, rgb = np.full(SHAPE, 3, np.float32), np.full((*SHAPE, 3), 200, np.uint8)
    depth[30:40, 30:40], rgb[30:40, 30:40] = 0, 10
    assert not inpaint_depth(depth, rgb)[30:40, 30:40].any()


def test_stereo_shadow_is_distinguished_from_dark_objects():
    depth = np.full(SHAPE, 4, np.float32)
    depth[:, 60:80] = 0.5
    shadow = slice(60 - round(0.05 * Camera().focal_length * (1 / 0.5 - 1 / 4)), 60)
    depth[:, shadow] = depth[:, 20:22] = depth[:, 80:110] = 0
    expected = np.zeros(SHAPE, bool)
    expected[:, shadow] = True
    assert (find_stereo_shadows(depth) == expected).all()
