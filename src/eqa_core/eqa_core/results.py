"""The Navigator and Answerer interfaces, and their inputs and outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from eqa_core.answer import NOT_FOUND as NOT_FOUND
from eqa_core.answer import UNKNOWN as UNKNOWN
from eqa_core.answer import Answer as Answer
from eqa_core.answer import Detection as Detection
from eqa_core.answer import TargetPose as TargetPose
from eqa_core.camera import Camera
from eqa_core.camera_model import CameraImage
from eqa_core.drivable_area import DrivableArea
from eqa_core.errors import EqaError
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import ORIGIN, Action, Pose
from eqa_core.object_crop import ObjectCrop
from eqa_core.prior_map import PriorMap
from eqa_core.question import AnyQuestion, Command, NavigationGoal
from eqa_core.scene_graph import SceneGraph

ANSWER_FRAME_COUNT = 5
MAX_EVIDENCE_VIEWS = 128  # per message from a navigator to an answerer


class Sensor(Enum):
    """An input that a navigator can declare in `Navigator.sensors`."""

    COLOR = "color"  # View.rgb
    DEPTH = "depth"  # View.depth
    ODOMETRY = "odometry"  # View.pose
    SCAN = "scan"  # View.scan


class ImageSource(NamedTuple):
    """A level image, and the recorded image that it was reprojected from."""

    level: np.ndarray
    original: CameraImage


@dataclass(frozen=True, eq=False)
class View:
    """A navigator's input for one step.

    Images may have any size, but are reprojected to the default Camera's pitch and field of view.
    """

    rgb: np.ndarray  # (H, W, 3) uint8
    pose: Pose | None = None  # in the odometry frame
    depth: np.ndarray | None = None  # (H, W) float metres along the optical axis
    camera_height: float = Camera.mount_height  # metres above the floor
    # (H, W) bool of any size: false where `rgb` is invented or shows the robot. None: all true.
    validity_mask: np.ndarray | None = None
    scan: ScanPoints | None = None
    # A map reprojects these again, with the mount that it estimates, and sets the last two fields.
    color_source: ImageSource | None = None
    depth_source: ImageSource | None = None
    camera_offset: Pose = ORIGIN  # the camera's position in the body frame
    depth_noise: float = 0.0  # the standard deviation of depth z is this times z²; 0 if exact
    drivable_area: DrivableArea | None = None  # None without a collision monitor
    stamp_ns: int = 0  # when the image was recorded; 0 if unknown
    map_transform: Pose | None = None  # map -> odom, from AMCL or slam_toolbox
    prior_map: PriorMap | None = None  # that localiser's occupancy grid

    @classmethod
    def from_masked_image(cls, rgb: np.ndarray) -> "View":
        """Invert `mask_invalid_pixels`: pure black regions at the image's border are invalid."""
        if all(edge.any(axis=-1).all() for edge in (rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1])):
            return cls(rgb)
        is_black = np.pad(~rgb.any(axis=-1), 1, constant_values=True)
        regions = cv2.connectedComponents(is_black.view(np.uint8))[1]
        return cls(rgb, validity_mask=regions[1:-1, 1:-1] != regions[0, 0])

    def crop_to_valid_pixels(self) -> np.ndarray:
        """Return the smallest rectangle of `rgb` that holds all valid pixels, if there are any."""
        mask = self.get_validity_mask(*self.rgb.shape[1::-1])
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return self.rgb[y : y + height, x : x + width] if width else self.rgb

    def get_validity_mask(self, width: int, height: int) -> np.ndarray:
        """Return (`height`, `width`) bool: true where most of the pixel was recorded."""
        if self.validity_mask is None:
            return np.ones((height, width), bool)
        levels = self.validity_mask * np.uint8(255)
        return cv2.resize(levels, (width, height), interpolation=cv2.INTER_AREA) > 127

    def mask_invalid_pixels(self) -> np.ndarray:
        """Return `rgb` with black in place of its invalid pixels; itself if it has none."""
        if self.validity_mask is None:
            return self.rgb
        return self.rgb * self.get_validity_mask(*self.rgb.shape[1::-1])[..., None]


@dataclass(frozen=True)
class Decision:
    """A navigator's output for one step. Only `action` is required."""

    action: Action
    fragment: tuple[Action, ...] = ()  # the next k actions, as predicted now
    # (k, 4) probabilities: row j is the prediction for this step by the fragment of j steps ago.
    # Rows from before the episode began are zero.
    votes: np.ndarray | None = None
    probabilities: np.ndarray | None = None  # (4,) after recall attention


@dataclass(frozen=True)
class PerceptionMasks:
    """A navigator's predictions for one frame, at its network's resolution."""

    path: np.ndarray  # (H, W) float32, 0 to 1
    classes: np.ndarray  # (H, W) uint8, indices into CLASSES
    depth: np.ndarray  # float32 metres, at a lower resolution


class MapMarker(NamedTuple):
    """An object or a room, in metres from `MapSnapshot.origin`."""

    name: str
    x: float
    y: float
    color: str | None = None  # None for a room


@dataclass(frozen=True, eq=False)
class MapSnapshot:
    """A navigator's own map, for display."""

    cells: np.ndarray  # int8 [row = y, column = x]: -1 unknown, 0 free, 100 occupied
    resolution: float  # metres per cell
    origin: Pose  # the outer corner of cell [0, 0], in the odometry frame
    markers: tuple[MapMarker, ...]
    route: tuple[Pose, ...] = ()  # of the keyframes, relative to `origin`
    # float32 like `cells`, 0 to 1: where paths to the target are predicted. It is never stored.
    path_mask: np.ndarray | None = None


@dataclass(frozen=True)
class Evidence:
    """An answerer's input: the last frames, or a map's scene graph and keyframes."""

    views: Sequence[View]  # oldest first
    searched_fraction: float = 0.0  # of the house; 1 after a complete search
    scene_graph: SceneGraph | None = None  # its keyframe indices refer to `views`
    target: int | None = None  # index of the graph's object that the navigator stopped at
    # True if the question is about a recording, which no search could extend, and not a house.
    is_recording: bool = False
    search_limit: str = ""  # a sentence on why the search is not complete; empty if unknown
    # By index into the graph's objects, best first. Their keyframe indices refer to `views`.
    crops: dict[int, list[ObjectCrop]] = field(default_factory=dict)
    # (N,) that each of the graph's objects is the target, where crops or a search decided that.
    match_probabilities: np.ndarray | None = None

    @classmethod
    def from_frames(cls, frames: Iterable[np.ndarray]) -> "Evidence":
        return cls(tuple(map(View.from_masked_image, frames)))

    @property
    def frames(self) -> list[np.ndarray]:
        return [view.rgb for view in self.views]


class Navigator(Protocol):
    """Chooses actions from views. Only `reset` and `decide` must be implemented."""

    sensors: frozenset[Sensor] = frozenset(Sensor)  # passed in each View, where available
    builds_map: bool = False  # True if it supports tours, follow-ups and `get_map_snapshot`

    def reset(self, question: NavigationGoal, camera_height: float = Camera.mount_height) -> None:
        """Clear all state and start an episode. `camera_height` is in metres."""

    def decide(self, view: View, collided: bool) -> Decision:
        """Return the next action. `collided` is true if the previous action was blocked."""

    def follow_up(
        self, question: NavigationGoal, camera_height: float = Camera.mount_height
    ) -> None:
        """Start an episode from where the previous one ended, keeping the map."""
        self.reset(question, camera_height)

    def start_command(self, command: Command, camera_height: float = Camera.mount_height) -> None:
        """As `follow_up`, for a command. Raise EqaError if the navigator cannot carry it out."""
        raise EqaError(f"The navigator cannot carry out {command.text!r}. Use pemr-map.")

    def get_command_result(self) -> Answer:
        """Return the outcome of the command, after the episode that `start_command` began."""
        return Answer(UNKNOWN, 0.0, False, cause="The navigator reports no outcome.")

    def clear_map(self) -> None:
        """Discard the map."""
        return

    def get_evidence(self) -> Evidence | None:
        """Return the answerer's input, or None to use the last ANSWER_FRAME_COUNT frames."""
        return None

    def get_masks(self) -> PerceptionMasks | None:
        """Return the masks of the last view, for display; None if there are none."""
        return None

    def needs_mask_inference(self) -> bool:
        """Return whether `get_masks` would run a network, because `decide` did not."""
        return False

    def get_diagnostics(self) -> dict[str, object]:
        """Return keys and values for /diagnostics, such as the estimated mount error."""
        return {}

    def get_map_snapshot(self) -> MapSnapshot | None:
        """Return the map, for display; None if there is none."""
        return None


class _NavigatorAdapter(Navigator):
    def __init__(self, navigator: Navigator) -> None:
        self._navigator = navigator
        for name in vars(Navigator).keys() - {"reset", "decide"}:
            if not name.startswith("_") and hasattr(navigator, name):
                setattr(self, name, getattr(navigator, name))

    def reset(self, question: NavigationGoal, camera_height: float = Camera.mount_height) -> None:
        self._navigator.reset(question, camera_height)

    def decide(self, view: View, collided: bool) -> Decision:
        return self._navigator.decide(view, collided)


def adapt_navigator(navigator: Navigator) -> Navigator:
    """Return `navigator` with Navigator's defaults for the optional members that it lacks."""
    return navigator if Navigator in type(navigator).__mro__ else _NavigatorAdapter(navigator)


class Answerer(Protocol):
    def answer(self, question: AnyQuestion, evidence: Evidence) -> Answer: ...
