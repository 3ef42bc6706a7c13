"""Figures of routes, camera frames and encoder activations."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from eqa_core.camera import Camera
from eqa_core.motion import Pose
from eqa_core.results import ANSWER_FRAME_COUNT
from eqa_lab.report.floor_plan import draw_house
from eqa_lab.rollout import Rollout
from eqa_perception.object_encoder import load_object_encoder, stack_frames
from eqa_perception.policy_input import build_policy_input
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.path_masks import compute_path_mask
from pemr_nav.path_encoder import load_path_encoder

FIGURE_CAMERA = Camera(256, 192)
KEYFRAME_COUNT = 5
PLAN_PIXELS_PER_METRE = 40


def plot_routes(episode: Episode, rollouts: Mapping[str, Rollout]) -> Figure:
    """Return a figure with one row per navigator: its route and evenly spaced frames."""
    figure = Figure(figsize=(14, 0.4 + 2.3 * len(rollouts)), layout="constrained")
    figure.suptitle(f"{episode.question.text} ({episode.truth})")
    ratios = [1.4] + [1] * KEYFRAME_COUNT
    grid = figure.subplots(len(rollouts), len(ratios), squeeze=False, width_ratios=ratios)
    house = episode.world.house
    plan = draw_house(house, PLAN_PIXELS_PER_METRE)
    for (overview, *frames), (name, rollout) in zip(grid, rollouts.items(), strict=True):
        _draw_image(overview, np.asarray(plan.image), f"{name}: {rollout.scored_answer[0]}")
        route = plan.to_pixels(rollout.poses)
        overview.plot(*route.T, color="royalblue")
        overview.scatter(*route[[0, -1]].T, 25, ["red", "limegreen"], zorder=3)
        column, row, radius = plan.compute_marker_circle(house.instances[episode.target])
        overview.add_patch(Circle((column, row), radius, fill=False, color="limegreen"))
        steps = np.linspace(0, len(rollout.poses) - 1, KEYFRAME_COUNT).round().astype(int)
        for axes, step in zip(frames, steps, strict=True):
            _draw_frame(axes, episode, rollout.poses[step], f"Step {step}")
    return figure


def plot_last_frames(pairs: Sequence[Mapping[str, Episode]]) -> Figure:
    """Return a figure of the expert's final frames. Each pair maps variants to episodes."""
    rows = [entry for pair in pairs for entry in pair.items()]
    figure = Figure(figsize=(10, 1.75 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), ANSWER_FRAME_COUNT, squeeze=False)
    for frames, (variant, episode) in zip(grid, rows, strict=True):
        for axes, pose in zip(frames, episode.trail[-ANSWER_FRAME_COUNT:], strict=False):
            _draw_frame(axes, episode, pose, "")
        frames[0].set_title(f"{variant}: {episode.question.target}", fontsize=9, loc="left")
    return figure


@torch.inference_mode()
def plot_heat_maps(episodes: Sequence[Episode], weights: Path | None) -> Figure:
    """Return a figure of the feature norm and the predicted and true path masks at each start."""
    cpu = torch.device("cpu")
    object_encoder, path_encoder = (
        load_object_encoder(weights, cpu),
        load_path_encoder(weights, cpu),
    )
    figure = Figure(figsize=(2.2 * len(episodes), 7.2), layout="constrained")
    for column, episode in zip(
        figure.subplots(4, len(episodes), squeeze=False).T, episodes, strict=True
    ):
        frame = episode.world.viewer.render([episode.start], Camera()).get_frame(0)
        prediction = object_encoder(stack_frames([frame.rgb], cpu))
        feature_norm = prediction.features[0].norm(dim=-1)
        path_logits = path_encoder(build_policy_input(prediction, [episode.question])).mask[0]
        maps = {
            "Frame": None,
            "Object encoder": feature_norm / feature_norm.max(),
            "Path encoder": path_logits.sigmoid(),
            "The expert's path": compute_path_mask(frame, Camera(), episode.expert_actions),
        }
        for axes, (title, heat_map) in zip(column, maps.items(), strict=True):
            _draw_image(axes, frame.rgb, title)
            if heat_map is not None:
                extent = axes.images[0].get_extent()
                axes.imshow(
                    np.asarray(heat_map), "inferno", alpha=0.7, vmin=0, vmax=1, extent=extent
                )
    return figure


def _draw_frame(axes: Axes, episode: Episode, pose: Pose, title: str) -> None:
    frame = episode.world.viewer.render([pose], FIGURE_CAMERA).get_frame(0)
    _draw_image(axes, frame.rgb, title)
    if len(pixels := np.argwhere(frame.instances == episode.target)):
        (top, left), (height, width) = pixels.min(axis=0) - 1, np.ptp(pixels, axis=0) + 2
        axes.add_patch(Rectangle((left, top), width, height, fill=False, color="lime", linewidth=2))


def _draw_image(axes: Axes, rgb: np.ndarray, title: str) -> None:
    axes.imshow(rgb)
    axes.set_title(title, fontsize=9)
    axes.set_axis_off()
