"""The input of the policies and the frame answerer: quantized object encoder predictions.

A policy input is a (..., ROWS, COLUMNS, len(Channel)) uint8 tensor. Its format is independent of
the perception back end, and compact enough for replay buffers of hundreds of thousands of frames.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cache

import numpy as np
import torch
from torch import Tensor

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import (
    CLASS_INDEX,
    CLASSES,
    COLORS,
    DRIVABLE_CLASS_INDICES,
    ROOMS,
    STRUCTURE_CLASSES,
)
from eqa_core.question import Question
from eqa_perception.cell_grid import COLUMNS, ROWS
from eqa_perception.frame_prediction import FramePrediction
from eqa_perception.object_encoder import ObjectEncoderOutput
from eqa_perception.question_tokens import NO_TARGET_ROOM, get_target_indices

MIN_DEPTH_METRES = 0.15
MAX_DEPTH_METRES = 15.0
ROW_TOLERANCE_CELLS = 0.6  # reprojected cells within this distance of a row compete by depth
ROW_ERROR_WEIGHT = 1000  # per cell beyond the tolerance, relative to quantized depth


class Channel(IntEnum):
    # Values from 0 to 1, quantized to 0 to 255.
    FLOOR = 0
    WALL = 1
    DOOR = 2
    OBJECT = 3
    DEPTH = 4
    TARGET = 5  # square root of the probability, for more resolution at low values
    TARGET_ROOM = 6
    CLASS_CONFIDENCE = 7
    COLOR_CONFIDENCE = 8
    ROOM_CONFIDENCE = 9
    # Indices of the most probable labels.
    CLASS = 10
    COLOR = 11
    ROOM = 12


def build_policy_input(
    encoder_output: ObjectEncoderOutput, questions: Sequence[Question]
) -> Tensor:
    """Return the (B, ROWS, COLUMNS, len(Channel)) uint8 input, given one question per frame."""
    targets = _stack_target_indices(questions, encoder_output.classes.device)
    probabilities = compute_label_probabilities(encoder_output)
    return quantize_predictions(*probabilities, encoder_output.log_depth[..., 0], targets)


def compute_label_probabilities(output: ObjectEncoderOutput) -> tuple[Tensor, Tensor, Tensor]:
    """Return the (B, channels, ROWS, COLUMNS) probabilities of classes, colours and rooms."""
    # Channels first: PyTorch's softmax is several times slower along a short last axis.
    classes, colors, rooms = (part.movedim(3, 1).contiguous().softmax(1) for part in output[:3])
    return classes, colors, rooms


def encode_prediction(
    prediction: FramePrediction, question: Question, device: torch.device
) -> Tensor:
    """Return the (1, ROWS, COLUMNS, len(Channel)) uint8 input for any back end's `prediction`."""
    prediction = prediction.standardize()
    if prediction.log_depth is None:
        raise EqaError("The paper's networks need a perception model that predicts log_depth.")

    def to_tensor(probabilities: np.ndarray | None, count: int) -> Tensor:
        if probabilities is None:
            return torch.full((1, count, ROWS, COLUMNS), 1 / count, device=device)
        return torch.from_numpy(probabilities).movedim(-1, 0)[None].contiguous().to(device)

    return quantize_predictions(
        to_tensor(prediction.classes, len(CLASSES)),
        to_tensor(prediction.colors, len(COLORS)),
        to_tensor(prediction.rooms, len(ROOMS)),
        torch.from_numpy(prediction.log_depth)[None].to(device),
        _stack_target_indices([question], device),
    )


def _stack_target_indices(questions: Sequence[Question], device: torch.device) -> Tensor:
    return torch.tensor([get_target_indices(question) for question in questions], device=device)


def quantize_predictions(
    classes: Tensor, colors: Tensor, rooms: Tensor, log_depth: Tensor, targets: Tensor
) -> Tensor:
    """Return the policy input for (B, channels, ROWS, COLUMNS) probabilities.

    `targets` is (B, 2), with `get_target_indices` of each frame's question.
    """
    frame_indices = torch.arange(len(targets), device=targets.device)
    target_classes, target_rooms = targets.unbind(1)
    has_target_room = target_rooms != NO_TARGET_ROOM
    confidences, labels = zip(*map(_max_over_channels, (classes, colors, rooms)), strict=True)
    maps = [
        classes[:, DRIVABLE_CLASS_INDICES].sum(1),
        classes[:, CLASS_INDEX["wall"]],
        classes[:, CLASS_INDEX["door"]],
        1 - classes[:, : len(STRUCTURE_CLASSES)].sum(1),
        (log_depth - math.log(MIN_DEPTH_METRES)) / math.log(MAX_DEPTH_METRES / MIN_DEPTH_METRES),
        classes[frame_indices, target_classes].sqrt(),
        rooms[frame_indices, target_rooms.clamp(min=0)] * has_target_room[:, None, None],
        *confidences,
    ]
    quantized = torch.stack(maps, 1).clamp_(0, 1).mul_(255).round().byte()
    return torch.cat([quantized, torch.stack(labels, 1).byte()], 1).movedim(1, 3).contiguous()


def _max_over_channels(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Equivalent to `max(1)`, which is several times slower on a CPU."""
    maximum = probabilities.amax(1, keepdim=True)
    labels = torch.arange(probabilities.shape[1], device=maximum.device, dtype=maximum.dtype)
    return maximum[:, 0], (probabilities / maximum).floor_().mul_(labels[:, None, None]).amax(1)


def dequantize_channels(policy_input: Tensor) -> Tensor:
    """Return the channels before `Channel.CLASS` as floats from 0 to 1."""
    return policy_input[..., : Channel.CLASS].float().div_(255)


def decode_depth(normalized_depth: Tensor) -> Tensor:
    """Return depth in metres from the dequantized, log-scaled `Channel.DEPTH`."""
    return (
        MIN_DEPTH_METRES * (normalized_depth * math.log(MAX_DEPTH_METRES / MIN_DEPTH_METRES)).exp()
    )


@cache
def get_cell_rays(device: torch.device) -> Tensor:
    """Return (ROWS, COLUMNS, 3) rays: metres forward, left and up per metre of depth."""
    with torch.inference_mode(False):
        return torch.from_numpy(Camera(COLUMNS, ROWS).compute_rays()).to(device)


def compute_reprojected_rows(policy_input: Tensor, camera_height: float) -> Tensor:
    """Return each cell's fractional row, (B, ROWS, COLUMNS), seen from the default height."""
    height_offset = Camera.mount_height - camera_height
    row_offsets = (
        Camera(COLUMNS, ROWS).focal_length
        * height_offset
        / decode_depth(policy_input[..., Channel.DEPTH] / 255)
    )
    return torch.arange(ROWS, device=policy_input.device)[:, None] + row_offsets


def reproject_to_default_height(policy_input: Tensor, camera_height: float) -> Tensor:
    """Return `policy_input` reprojected from `camera_height` metres to the training height.

    The nearest surface occludes the others, and holes are filled from the closest row.
    """
    if math.isclose(camera_height, Camera.mount_height):
        return policy_input
    output_rows = torch.arange(ROWS, device=policy_input.device)[:, None, None]
    row_errors = (
        (compute_reprojected_rows(policy_input, camera_height)[:, None] - output_rows).abs()
        - ROW_TOLERANCE_CELLS
    ).relu()
    source_rows = (
        row_errors * ROW_ERROR_WEIGHT + policy_input[:, None, ..., Channel.DEPTH]
    ).argmin(2)
    return policy_input.gather(1, source_rows[..., None].expand_as(policy_input))
