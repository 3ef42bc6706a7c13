"""Writes an answer and its evidence as a self-contained HTML report."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eqa_core.files import write_atomically
from eqa_core.image_encoding import to_data_uri, to_jpeg_uri
from eqa_core.labels import CLASSES
from eqa_core.motion import BODY_RADIUS_METRES, Action, Pose
from eqa_core.overlays import CLASS_PALETTE, draw_path_overlay, draw_segmentation_overlay
from eqa_lab.report.provenance import GENERATOR, check_report_path
from eqa_lab.report.recording import (
    AnswerRecording,
    EpisodeRecording,
    MapRecording,
    RecordedStep,
)
from eqa_lab.views.evidence import select_evidence_frames
from eqa_lab.views.map_data import (
    serialize_grid,
    serialize_marker,
    serialize_route,
    serialize_targets,
)
from eqa_lab.views.templates import render_template

if TYPE_CHECKING:
    from eqa_lab.report.floor_plan import FloorPlanImage

_MAX_FRAME_SIZE_PIXELS = (256, 192)  # so that a report of 1,000 steps opens quickly
_MIN_LEGEND_PIXEL_FRACTION = 0.002


def write_report(recording: AnswerRecording, path: Path) -> None:
    """Write the report. Raises EqaError if `path` holds anything but an earlier report."""
    check_report_path(path)
    plan, house_variables = None, {"truth": ""}
    if isinstance(recording, EpisodeRecording):
        plan, house_variables = _build_house_variables(recording)
    answer = recording.answer
    page = render_template(
        "report/page.html",
        generator=GENERATOR,
        recording=recording,
        answer=answer,
        plan=plan,
        **house_variables,
        built_map=_serialize_map(recording),
        evidence_frames=select_evidence_frames(answer, recording.evidence_frames, answer.attention),
        episode={
            "actions": [action.name.lower() for action in Action],
            "classes": CLASSES,
            "palette": CLASS_PALETTE.tolist(),
            "steps": [_serialize_step(step, plan) for step in recording.steps],
        },
    )
    # A house named after a file can contain bytes that are not UTF-8.
    write_atomically(path, page.encode(errors="replace"))


def _build_house_variables(recording: EpisodeRecording) -> tuple["FloorPlanImage", dict[str, Any]]:
    from eqa_lab.report.floor_plan import draw_house  # a robot may lack the simulator's packages

    plan, route = draw_house(recording.house), np.array(recording.route)
    target_circle = None
    if recording.target is not None:
        target_circle = plan.compute_marker_circle(recording.house.instances[recording.target])
    return plan, {
        "truth": recording.truth,
        "route_metres": np.linalg.norm(np.diff(route[:, :2], axis=0), axis=1).sum(),
        "plan_uri": to_data_uri(plan.image, "png"),
        "target_circle": target_circle,
        "route": plan.to_pixels(route).round(1).tolist(),
        "body_radius": BODY_RADIUS_METRES * plan.pixels_per_metre,
    }


def _serialize_map(recording: AnswerRecording) -> dict[str, Any] | None:
    if not (isinstance(recording, EpisodeRecording | MapRecording) and recording.map_snapshot):
        return None
    snapshot = recording.map_snapshot
    origin = snapshot.origin
    route = recording.trajectory if isinstance(recording, MapRecording) else ()
    route = route or tuple(map(origin.compose, snapshot.route))
    return {
        "grid": serialize_grid(snapshot.cells, snapshot.resolution, origin),
        "markers": [
            serialize_marker(name, origin.compose(Pose(x, y, 0.0)), color)
            for name, x, y, color in snapshot.markers
        ],
        "targets": serialize_targets(recording.answer),
        "route": serialize_route(route),
        "robot": list(map(float, route[-1])) if route else None,
    }


def _serialize_step(step: RecordedStep, plan: "FloorPlanImage | None") -> dict[str, Any]:
    decision, masks = step.decision, step.masks
    planned_poses = [step.pose]
    for action in decision.fragment:
        if action == Action.STOP:
            break
        planned_poses.append(planned_poses[-1].apply_action(action))
    return {
        "ahead": plan.to_pixels(planned_poses).round(1).tolist() if plan else [],
        "heading": round(-math.degrees(step.pose.yaw), 1),  # SVG angles are clockwise
        "action": int(decision.action),
        "collided": bool(step.collided),
        "fragment": [int(action) for action in decision.fragment],
        "votes": _round_probabilities(decision.votes),
        "fused": _round_probabilities(decision.probabilities),
        "camera": _encode_frame(step.rgb),
        "path": masks and _encode_frame(draw_path_overlay(step.rgb, masks.path)),
        "segments": masks and _encode_frame(draw_segmentation_overlay(step.rgb, masks.classes)),
        "classes": _list_visible_classes(masks.classes) if masks else [],
    }


def _list_visible_classes(classes: np.ndarray) -> list[int]:
    pixel_counts = np.bincount(classes.ravel())
    return np.flatnonzero(pixel_counts >= _MIN_LEGEND_PIXEL_FRACTION * classes.size).tolist()


def _round_probabilities(values: np.ndarray | None) -> list[Any] | None:
    return None if values is None else np.nan_to_num(np.asarray(values, float)).round(3).tolist()


def _encode_frame(rgb: np.ndarray) -> str:
    return to_jpeg_uri(rgb, _MAX_FRAME_SIZE_PIXELS)
