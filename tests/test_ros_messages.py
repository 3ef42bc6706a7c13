import array
import math

import cv2
import numpy as np
import pytest
from transforms3d.quaternions import quat2mat

import ros_support  # noqa: F401

# isort: split
from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.image_decoding import read_rgb
from eqa_core.motion import Pose
from eqa_core.results import MAX_EVIDENCE_VIEWS, Answer
from eqa_core.ros import geometry
from eqa_core.ros.answers import from_answer_message, to_answer_fields
from eqa_core.ros.images import to_rgb_message
from eqa_core.sensor_messages import from_pose_message
from eqa_interfaces.srv import AnswerFrames

IMAGE = np.random.default_rng(0).integers(0, 256, (2, 3, 3), dtype=np.uint8)


def make_padded_image(pixels, encoding, padding=3):
    rows = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (0, padding)), constant_values=99)
    height, width = pixels.shape[:2]
    data = array.array("B", rows.tobytes())
    return Image(height=height, width=width, step=rows.shape[1], encoding=encoding, data=data)


def round_trip_message(message):
    return deserialize_message(serialize_message(message), type(message))


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("rgba8", [0, 1, 2, 0]), ("bgra8", [2, 1, 0, 0])],
)
def test_read_rgb_handles_row_padding_and_channel_order(encoding, order):
    assert np.array_equal(read_rgb(make_padded_image(IMAGE[..., order], encoding)), IMAGE)


@pytest.mark.parametrize(("encoding", "chroma"), [("nv12", [90, 240]), ("nv21", [240, 90])])
def test_read_rgb_decodes_semi_planar_yuv(encoding, chroma):
    image = make_padded_image(np.array([[81, 81], [81, 81], chroma], np.uint8), encoding)
    image.height = 2
    assert np.allclose(read_rgb(image), np.full((2, 2, 3), (255, 0, 0)), atol=2)
    image.data = image.data[: 2 * image.step]
    with pytest.raises(EqaError, match="bytes of data"):
        read_rgb(image)


def test_read_rgb_expands_mono8():
    assert np.array_equal(
        read_rgb(make_padded_image(IMAGE[..., 0], "mono8")), IMAGE[..., [0, 0, 0]]
    )


@pytest.mark.parametrize("encoding", ["yuyv", "yuv422_yuy2", "uyvy", "yuv422"])
def test_read_rgb_decodes_packed_yuv(encoding):
    y, u, v = 81, 90, 240  # red, in BT.601
    pair = [y, u, y, v] if "yuy" in encoding else [u, y, v, y]
    rgb = read_rgb(make_padded_image(np.array(pair * 2, np.uint8).reshape(2, 2, 2), encoding))
    assert np.abs(rgb.astype(int) - (255, 0, 0)).max() <= 2


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"height": 3}, "36 bytes"),
        ({"step": 3}, "step of 9"),
        ({"encoding": "bayer_rggb16"}, "bayer_rggb16"),
        ({"width": 0}, "empty"),
        ({"encoding": "yuyv"}, "even width"),
    ],
)
def test_read_rgb_rejects_malformed_image_with_cause(overrides, cause):
    image = make_padded_image(IMAGE, "rgb8")
    for name, value in overrides.items():
        setattr(image, name, value)
    with pytest.raises(EqaError, match=cause):
        read_rgb(image)


def test_rgb_message_serializes_strided_array():
    mirrored = IMAGE[:, ::-1]
    assert np.array_equal(
        read_rgb(round_trip_message(to_rgb_message(mirrored, Header()))), mirrored
    )


def test_messages_accept_integers_and_numpy_scalars():
    message = round_trip_message(geometry.to_pose_message(Pose(1, np.float32(2.5), np.float64(-3))))
    assert from_pose_message(message) == pytest.approx((1, 2.5, -3))
    answer = Answer("red", np.float32(0.5), np.True_, (1, np.float32(0)))
    assert (
        from_answer_message(round_trip_message(AnswerFrames.Response(**to_answer_fields(answer))))
        == answer
    )


def test_answer_fields_reject_nan():
    with pytest.raises(EqaError, match="not finite"):
        to_answer_fields(Answer("red", math.nan, True))


def test_pose_message_with_nan_or_zero_quaternion_reads_as_none():
    assert from_pose_message(geometry.to_pose_message(Pose(math.nan, 0, 0))) is None
    message = geometry.to_pose_message(Pose(0, 0, 0))
    message.orientation.w = 0.0
    assert from_pose_message(message) is None


def test_camera_messages_project_each_ray_onto_its_pixel():
    camera = Camera(width=8, height=6, pitch=0.3)
    rotations = [
        link.transform.rotation for link in geometry.build_camera_transforms(camera, Time())
    ]
    tilt, optical = (quat2mat((q.w, q.x, q.y, q.z)) for q in rotations)
    points = camera.compute_rays().reshape(-1, 3) @ (tilt @ optical)
    intrinsics = geometry.build_camera_info(camera, Header()).k.reshape(3, 3)
    pixels, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), intrinsics, None)
    expected = np.stack(np.meshgrid(range(8), range(6)), axis=-1)
    assert np.allclose(pixels.reshape(6, 8, 2), expected, atol=1e-4)


def test_answer_frames_bound_equals_max_evidence_views():
    assert AnswerFrames.Request.get_fields_and_field_types()["frames"].endswith(
        f", {MAX_EVIDENCE_VIEWS}>"
    )
