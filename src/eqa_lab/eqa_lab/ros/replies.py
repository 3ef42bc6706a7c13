"""The results of asking a question over ROS."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from eqa_core.motion import Action, Pose
from eqa_core.results import Answer, MapSnapshot
from eqa_lab.report.recording import RecordedStep

if TYPE_CHECKING:  # a robot may have no simulator installed
    from eqa_sim_bridge.episodes import Episode
    from eqa_sim_bridge.exploration_episodes import ExplorationEpisode


@dataclass(frozen=True)
class Reply:
    question: str  # normalised to EQA v1's wording
    answer: Answer
    actions: list[Action]  # ends with STOP, unless the action limit ended the episode


@dataclass(frozen=True)
class EpisodeTrace(Reply):
    """A reply, with the data recorded while the episode ran in this process."""

    episode: "Episode | ExplorationEpisode"
    steps: list[RecordedStep]  # with ground-truth poses
    evidence_frames: list[np.ndarray]  # (H, W, 3) uint8 frames sent to the answerer
    final_pose: Pose
    map_snapshot: MapSnapshot | None
    map_warning: str = ""  # why the map file does not hold that map
