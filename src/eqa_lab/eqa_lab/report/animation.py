"""Writes one episode as an animated GIF."""

import io
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eqa_core.files import write_atomically
from eqa_core.motion import BODY_RADIUS_METRES
from eqa_core.overlays import draw_path_overlay, draw_segmentation_overlay
from eqa_lab.report.floor_plan import (
    BACKGROUND_COLOR,
    FOREGROUND_COLOR,
    FloorPlanImage,
    compute_extent,
    draw_house,
)
from eqa_lab.report.provenance import GENERATOR, check_animation_path
from eqa_lab.report.recording import EpisodeRecording, RecordedStep

ROUTE_COLOR = (37, 99, 235)
TARGET_COLOR = (225, 29, 116)
_CORRECT_COLOR = (12, 120, 62)
_WRONG_COLOR = (180, 26, 26)
_MUTED_COLOR = (93, 104, 121)

_CANVAS_SIZE_PIXELS = (720, 420)
# Left, top, width and height in pixels. Integer multiples of 128x96 stay sharp and compress best.
_PLAN_BOX = (8, 46, 424, 332)
_CAMERA_BOX = (446, 48, 256, 192)
_PATH_BOX = (444, 262, 128, 96)
_SEGMENTATION_BOX = (576, 262, 128, 96)
_MAX_FRAME_COUNT = 100  # longer episodes skip steps
_STEP_MILLISECONDS = 160
_ANSWER_MILLISECONDS = 3000
_PALETTE_FRAME_STRIDE = 6
_NEAR_WHITE_LEVEL = 248


def write_animation(recording: EpisodeRecording, path: Path) -> None:
    """Write a looping GIF whose last frame shows the answer.

    Raises EqaError if `path` holds anything but an earlier animation.
    """
    check_animation_path(path)
    min_corner, max_corner = compute_extent(recording.house)
    plan = draw_house(recording.house, float((_PLAN_BOX[2:] / (max_corner - min_corner)).min()))
    step_count = len(recording.steps)
    step_indices = (
        np.linspace(0, step_count - 1, min(step_count, _MAX_FRAME_COUNT))
        .round()
        .astype(int)
        .tolist()
    )
    frames = [_draw_frame(recording, plan, index) for index in (*step_indices, step_count)]
    # One palette and no dithering, so that unchanged pixels are stored only once.
    palette = _build_palette(frames)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [_STEP_MILLISECONDS] * len(step_indices) + [_ANSWER_MILLISECONDS]
    content = io.BytesIO()
    first.save(
        content,
        "gif",
        save_all=True,
        append_images=rest,
        duration=durations,
        loop=0,
        comment=GENERATOR,
    )
    write_atomically(path, content.getvalue())


def _build_palette(frames: list[Image.Image]) -> Image.Image:
    sample = Image.fromarray(
        np.concatenate([np.asarray(frame) for frame in frames[::-_PALETTE_FRAME_STRIDE]])
    )
    exact = [
        BACKGROUND_COLOR,
        FOREGROUND_COLOR,
        ROUTE_COLOR,
        TARGET_COLOR,
        _CORRECT_COLOR,
        _WRONG_COLOR,
        _MUTED_COLOR,
    ]
    # One entry stays free for Pillow to mark unchanged pixels as transparent.
    palette = sample.quantize(255 - len(exact), Image.Quantize.FASTOCTREE)
    adaptive = np.reshape(palette.getpalette() or [], (-1, 3))[: 255 - len(exact)]
    # Pillow matches colors coarsely, and would map the background to a near-white entry.
    adaptive = adaptive[adaptive.min(axis=1) < _NEAR_WHITE_LEVEL]
    palette.putpalette(np.concatenate([exact, adaptive]).ravel().tolist())
    return palette


def _draw_frame(recording: EpisodeRecording, plan: FloorPlanImage, index: int) -> Image.Image:
    """Return the frame before step `index`. The index after the last step shows the answer."""
    canvas = Image.new("RGB", _CANVAS_SIZE_PIXELS, BACKGROUND_COLOR)
    _draw_text(canvas, (16, 12), recording.question.text.capitalize(), 20, FOREGROUND_COLOR)
    left, top, width, height = _PLAN_BOX
    route = _draw_route(recording, plan, index)
    canvas.paste(route, (left + (width - route.width) // 2, top + (height - route.height) // 2))
    steps, answer = recording.steps, recording.answer
    if steps:
        _paste_views(canvas, steps[min(index, len(steps) - 1)])
    if index < len(steps):
        action = steps[index].decision.action.name.lower()
        blocked = " (blocked)" if steps[index].collided else ""
        text, color = f"Step {index + 1} of {len(steps)}: {action}{blocked}", _MUTED_COLOR
    else:
        outcome = "correct" if recording.correct else f"wrong, it is {recording.truth}"
        text = f"Answer: {answer.text} ({answer.confidence:.0%})"
        if answer.guess and not answer.found:
            text = f"Answer: {answer.text}. A guess: {answer.guess}"
        color = _MUTED_COLOR
        if recording.truth and (answer.found or recording.correct):
            text, color = (
                f"{text}, {outcome}",
                _CORRECT_COLOR if recording.correct else _WRONG_COLOR,
            )
    _draw_text(canvas, (16, 386), text, 20, color)
    return canvas


def _draw_route(recording: EpisodeRecording, plan: FloorPlanImage, index: int) -> Image.Image:
    image = plan.image.copy()
    draw = ImageDraw.Draw(image)
    if recording.target is not None:
        u, v, radius = plan.compute_marker_circle(recording.house.instances[recording.target])
        draw.ellipse((u - radius, v - radius, u + radius, v + radius), None, TARGET_COLOR, 2)
    poses = recording.route[: index + 1]
    points = plan.to_pixels(poses)
    draw.line(points.ravel().tolist(), ROUTE_COLOR, 3, joint="curve")
    size = max(8, 1.5 * BODY_RADIUS_METRES * plan.pixels_per_metre)
    angles = poses[-1].yaw + math.pi * np.array([0, 0.78, -0.78])
    arrow = points[-1] + size * np.stack([np.cos(angles), -np.sin(angles)], axis=1)
    draw.polygon(arrow.ravel().tolist(), ROUTE_COLOR, FOREGROUND_COLOR)
    return image


def _paste_views(canvas: Image.Image, step: RecordedStep) -> None:
    views = [("camera", _CAMERA_BOX, step.rgb)]
    if step.masks:
        views.append(("path mask", _PATH_BOX, draw_path_overlay(step.rgb, step.masks.path)))
        views.append(
            (
                "segmentation",
                _SEGMENTATION_BOX,
                draw_segmentation_overlay(step.rgb, step.masks.classes),
            )
        )
    for name, (left, top, width, height), rgb in views:
        # BOX repeats pixels when it enlarges, and averages them when it shrinks.
        view = Image.fromarray(rgb).resize((width, height), Image.Resampling.BOX)
        canvas.paste(view, (left, top))
        _draw_text(canvas, (left, top + height + 2), name, 12, _MUTED_COLOR)


def _draw_text(
    canvas: Image.Image, corner: tuple[int, int], text: str, size: int, color: tuple[int, int, int]
) -> None:
    ImageDraw.Draw(canvas).text(corner, text, color, ImageFont.load_default(size))
