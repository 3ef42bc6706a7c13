"""Build a semantic map from views: on the robot, from recordings and in training."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numba
import numpy as np

from eqa_core import EqaError
from eqa_core.blank_images import is_blank_image
from eqa_core.camera import Camera
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import ORIGIN, STEP_LENGTH_METRES, TURN_ANGLE_RADIANS, Pose
from eqa_core.object_crop import ObjectCrop
from eqa_core.results import MapSnapshot, View
from eqa_core.robot import DEFAULT_ROBOT, RobotConfig
from eqa_core.scene_graph import MIN_LISTED_PROBABILITY, SceneGraph
from eqa_core.stored_map import StoredMap
from eqa_perception.crop_recognizer import CropRecognizer
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel, sanitize_depth
from eqa_perception.mapping.crop_classifier import CropClassifier
from eqa_perception.mapping.depth_holes import find_stereo_shadows
from eqa_perception.mapping.features import compute_class_probabilities, existence_probability
from eqa_perception.mapping.localization.localized_map import LocalizedMap, to_body_pose
from eqa_perception.mapping.localization.map_tracker import TrackingInput
from eqa_perception.mapping.localization.range_scan import extract_range_scan
from eqa_perception.mapping.map_export import draw_snapshot, get_graph_crops, to_stored_map
from eqa_perception.mapping.map_quality import MapQuality
from eqa_perception.mapping.map_state import MapState
from eqa_perception.mapping.measurement import FrameMeasurement, measure_frame
from eqa_perception.mapping.object_classifier import ObjectClassifier
from eqa_perception.mapping.open_set import OpenSetMeasurement
from eqa_perception.mapping.rectification import ViewRectifier, fill_depth_holes
from eqa_perception.mapping.scene_graph import build_scene_graph
from eqa_perception.mapping.semantic_map import SemanticMap
from eqa_perception.mapping.visual_odometry import make_keyframe
from eqa_perception.mapping.wall_heading import WallHeadingFilter

# The horizontal field of view is 75°, so views closer together than this add little.
KEYFRAME_SPACING_METRES = 1.7 * STEP_LENGTH_METRES
KEYFRAME_SPACING_RADIANS = 2.6 * TURN_ANGLE_RADIANS
MAX_ODOMETRY_JUMP = 0.8  # metres or radians per view; more means a reset or a carried robot
MIN_VERIFIED_PROBABILITY = 0.25  # of a class, at which an exported object could be counted
MAX_CROP_SOURCE_WIDTH_PIXELS = 1920
MAX_EVIDENCE_WIDTH_PIXELS = 768
MAX_LARGE_IMAGE_COUNT = 32
MAX_PERCEPTION_THREADS = 3  # more would wait for pose tracking


class MapBuilder:
    def __init__(
        self,
        perception_model: PerceptionModel,
        weights: Path | None = None,
        robot: RobotConfig = DEFAULT_ROBOT,
        with_occupancy: bool = True,
        correct_odometry: bool = True,
        recognizer: CropRecognizer | None = None,
    ) -> None:
        """Without `correct_odometry`, a view's pose is taken as its exact pose on the map.

        With a `recognizer`, objects keep crops, whose embeddings take part in classification.
        """
        self.recognizer = recognizer
        self.perception_model, self.robot = perception_model, robot
        self._weights = weights
        self._with_occupancy, self._correct_odometry = with_occupancy, correct_odometry
        self.camera_height = robot.camera.mount_height  # metres, of the latest keyframe
        self.max_odometry_jump = MAX_ODOMETRY_JUMP
        self.clear_map()

    @cached_property
    def classifier(self) -> ObjectClassifier:
        """Loaded on first use, since its own training builds maps."""
        model = self.perception_model
        arguments = self._weights, model.has_object_classifier, model.object_classifier_name
        if self.recognizer:
            return CropClassifier(*arguments, self.recognizer)
        return ObjectClassifier(*arguments)

    def clear_map(self) -> None:
        """Discard the map, and any that the robot is being relocalised on."""
        self._map = LocalizedMap(self.robot, self._with_occupancy)
        self.pose = ORIGIN  # of the latest view, in the map frame
        self.odometry = ORIGIN  # the same, in the odometry frame
        self.rectifier = ViewRectifier(self.robot, self.perception_model.image_size[0])
        self._quality = MapQuality()
        self._keyframe_pose = ORIGIN  # of the body, in the map frame
        self._latest_view: View | None = None
        self._stamp_ns = 0  # of the latest view; 0 if it has none
        self._large_images: dict[int, np.ndarray] = {}  # of recent keyframes that gave a crop
        self._latest_prediction: FramePrediction | None = None
        self._must_verify = self._is_latest_view_rectified = False

    @property
    def semantic_map(self) -> SemanticMap:
        """The map that `pose` is on. It becomes another object when the robot is lost or found."""
        return self._map.semantic_map

    @property
    def keyframes(self) -> dict[int, View]:
        """By index into `semantic_map.poses`."""
        return self._map.keyframes

    @property
    def is_localized(self) -> bool:
        """False while `semantic_map` is a temporary map."""
        return self._map.reference is None

    @property
    def keeps_map(self) -> bool:
        """Whether the map is retained for relocalisation, however small, until `clear_map`."""
        return self._map.is_persistent

    @keeps_map.setter
    def keeps_map(self, value: bool) -> None:
        self._map.is_persistent = value

    def resume_map(self, state: MapState) -> None:
        """Continue on `state` once the robot is found on it. Raise EqaError if it is damaged."""
        self._map.set_reference(state)
        self.keeps_map, self._large_images = True, {}

    def export_state(self) -> MapState:
        """Return the lasting map, never a temporary one. Its `semantic_map` is not a copy."""
        return (
            self._map.reference.state if self._map.reference else self._map.export_current_state()
        )

    def export_temporary_state(self) -> MapState:
        """As `export_state`, for the map that is in use while the robot is not localised."""
        return self._map.export_current_state()

    def discard_reference(self) -> None:
        """Discard the map that is set aside, so that the temporary one becomes the lasting one."""
        self._map.reference = None

    def replace_map(self, state: MapState) -> None:
        """Continue with a renumbered copy of the current map. The robot must be localised."""
        self._map.replace_state(state)
        self._large_images = {}

    def count_localization_turns(self) -> int:
        """Return the left turns that would help to localise the robot; 0 if there are none."""
        return self._map.count_turns()

    def compile_kernels(self) -> None:
        """Run the kernels that only imperfect sensors need. The map must have a keyframe."""
        size = Camera.height, Camera.width
        view = View(np.zeros((*size, 3), np.uint8), None, np.zeros(size, np.float32))
        fill_depth_holes(ViewRectifier(self.robot, Camera.width).rectify_view(view))
        find_stereo_shadows(np.zeros(size, np.float32))
        scan = ScanPoints(np.zeros(3), np.zeros((0, 3)))
        if latest := self.get_latest_prediction():
            WallHeadingFilter().compute_correction(0.0, latest[1])
            extract_range_scan(latest[1], scan, ORIGIN)
        self.semantic_map.occupancy.integrate_scan(self.pose, scan)

    def verify_next_view(self) -> None:
        """Relocalise at the next `add_view`, unless it aligns with the last keyframe."""
        self._must_verify = True

    def add_view(self, view: View, force_keyframe: bool = False) -> bool:
        """Follow a robot's consecutive views, and return whether `view` became a keyframe.

        The robot is lost after a jump in odometry, or if its views contradict the map.
        """
        is_jump = view.pose and is_odometry_jump(self.odometry, view.pose, self.max_odometry_jump)
        if is_jump and self.semantic_map.poses:
            self._map.declare_lost()
            self._quality, self._large_images = MapQuality(), {}
        self.advance_time(view.stamp_ns)
        if force_keyframe or self.is_keyframe_due(view.pose):
            self.add_keyframe(view, can_be_lost=True)
            return True
        self._set_latest_view(view, None, view.pose or self.odometry)
        self._is_latest_view_rectified = False
        return False

    def is_keyframe_due(self, odometry: Pose | None) -> bool:
        """Return whether `add_view` would make a keyframe of a view at `odometry`."""
        if odometry is None or self._must_verify or not self.semantic_map.poses:
            return True
        pose = self._map.tracker.pose_tracker.predict_pose(odometry)
        return exceeds_keyframe_spacing(self._keyframe_pose.relative_pose_to(pose))

    def add_keyframe(
        self,
        view: View,
        measurement: FrameMeasurement | None = None,
        original: View | None = None,
        can_be_lost: bool = False,
    ) -> None:
        """Integrate `view`. With no pose it must overlap the last keyframe, for visual odometry.

        With a `measurement`, the view must be the rectified one that it was made from, and crops
        are cut from `original`, the view before rectification. `can_be_lost` is as in
        `LocalizedMap.track_keyframe`.
        """
        prediction, original = None, original or view
        self.advance_time(original.stamp_ns)
        if measurement is None:
            view = self.rectifier.rectify_view(view)
            prediction = self._predict_frame(view)
            measurement = measure_frame(prediction, view)
        if self.perception_model.detects_unknown_objects:
            measurement = OpenSetMeasurement(*measurement)
        previous_map = self.semantic_map
        self._keyframe_pose = self._locate_and_integrate(view, measurement, can_be_lost)
        if self.semantic_map is not previous_map:
            self._quality, self._large_images = MapQuality(), {}
        if self.recognizer and not self._map.withheld:
            self._add_crops(original, measurement)
        self._quality.add_frame(measurement, is_blank_image(view.rgb))
        if view.prior_map:
            self._map.apply_prior_map(view.prior_map)
        self.camera_height = view.camera_height
        self._set_latest_view(view, prediction, view.pose or self._keyframe_pose)
        self._is_latest_view_rectified = True

    def add_keyframes(self, views: Sequence[View]) -> None:
        """As `add_keyframe` on each view, while perception runs ahead on other cores."""
        rectified = [self.rectifier.rectify_view(view) for view in views]
        for arguments in zip(rectified, self._measure_frames(rectified), views, strict=True):
            self.add_keyframe(*arguments)

    def get_latest_prediction(self) -> tuple[FramePrediction, FrameMeasurement] | None:
        """Return the perception of the latest view, keyframe or not; None on an empty map."""
        if (view := self._latest_view) is None:
            return None
        if self._latest_prediction is None:
            if not self._is_latest_view_rectified:
                view = self.rectifier.rectify_view(view, update_estimates=False)
            self._latest_view = view
            self._latest_prediction = self._predict_frame(view)
        return self._latest_prediction, measure_frame(self._latest_prediction, view)

    def describe_fault(self) -> str:
        """Return why the map cannot be trusted to be complete, or "" if it can."""
        floor = self.rectifier.floor if self.rectifier.depth_frame_count else None
        tracker = self._map.tracker.pose_tracker
        return self._quality.describe_fault(
            floor, tracker.alignment_count, tracker.alignment_failure_count
        )

    def get_diagnostics(self) -> dict[str, object]:
        """Return the estimated sensor errors, as /diagnostics keys and values."""
        return {
            **self.rectifier.floor.get_diagnostics(),
            "depth noise at 1 m (mm)": 1000 * self.rectifier.depth_noise,
            "odometry scale": self._map.tracker.pose_tracker.odometry_scale,
            "localization": self._map.describe_status(),
            "loop closures": self._map.tracker.scans.loop_count,
            "map fault": self.describe_fault(),
        }

    def build_scene_graph(self, semantic_map: SemanticMap | None = None) -> SceneGraph:
        """By default, of the current map. Keyframe indices are keys of `keyframes`, or pruned."""
        semantic_map = semantic_map or self.semantic_map
        if not semantic_map.poses:
            raise EqaError("The map is empty. Give it at least one frame.")
        return build_scene_graph(semantic_map, self.classifier)

    def get_graph_crops(self, graph: SceneGraph) -> dict[int, list[ObjectCrop]]:
        """Return the crops of the current map's `graph`, keyed by index into its objects."""
        return get_graph_crops(self.semantic_map, graph)

    def get_large_keyframes(self) -> dict[int, View]:
        """Return `keyframes`, with recent ones at the camera's resolution where it is higher."""
        return {
            key: replace(view, rgb=self._large_images[key]) if key in self._large_images else view
            for key, view in self.keyframes.items()
        }

    @property
    def map_origin(self) -> Pose:
        """The origin of the map frame, in the current odometry frame."""
        return self.odometry.compose(self.pose.relative_pose_to(ORIGIN))

    def make_snapshot(self) -> MapSnapshot | None:
        """Return the map for display, in the current odometry frame; None if it is empty."""
        if not self.semantic_map.poses:
            return None
        return draw_snapshot(self.semantic_map, self.build_scene_graph(), self.map_origin)

    def export_map(self) -> StoredMap:
        """Return everything that answering and drawing need, in the map frame.

        With a recognizer, which must have no thread, each probable object's best crop is embedded.
        """
        state = self.export_state()
        if self.recognizer:
            rows = state.semantic_map.objects.rows
            is_probable = existence_probability(rows) > MIN_LISTED_PROBABILITY
            is_probable |= compute_class_probabilities(rows).max(axis=1) > MIN_VERIFIED_PROBABILITY
            for index, crops in state.semantic_map.crops.crops_by_object.items():
                if is_probable[index]:
                    self.recognizer.request_embedding(crops[0])
        finder = self.recognizer.embedder.source if self.recognizer else ""
        return to_stored_map(state, self.build_scene_graph(state.semantic_map), finder)

    def _add_crops(self, view: View, measurement: FrameMeasurement) -> None:
        """Cut crops from the latest keyframe's `view`, whose mount error is not yet corrected."""
        rectifier = ViewRectifier(self.robot, MAX_CROP_SOURCE_WIDTH_PIXELS)
        rectifier.floor = self.rectifier.floor
        keyframe, images = len(self.semantic_map.poses) - 1, self._large_images

        def rectify_image() -> np.ndarray:
            rectified = rectifier.rectify_view(replace(view, depth=None))
            image = rectified.mask_invalid_pixels()
            if image.shape[1] > self.perception_model.image_size[0]:
                scale = min(MAX_EVIDENCE_WIDTH_PIXELS / image.shape[1], 1)
                images[keyframe] = cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)
            if len(images) > MAX_LARGE_IMAGE_COUNT:
                del images[min(images)]
            return rectified.rgb

        self.semantic_map.crops.integrate_frame(
            self.semantic_map.objects, measurement, keyframe, rectify_image
        )

    def advance_time(self, stamp_ns: int) -> None:
        """Advance the map's time to a view's stamp. A stamp of 0, or an earlier one, adds none."""
        if stamp_ns and self._stamp_ns:
            self.semantic_map.time += max(stamp_ns - self._stamp_ns, 0) / 1e9
        self._stamp_ns = stamp_ns

    def _locate_and_integrate(
        self, view: View, measurement: FrameMeasurement, can_be_lost: bool
    ) -> Pose:
        """Add a rectified keyframe to the map, and return the body's map-frame pose."""
        offset, size = view.camera_offset, self.perception_model.image_size
        odometry = view.pose and (view.pose.compose(offset) if any(offset) else view.pose)
        stored_view = View(
            cv2.resize(view.mask_invalid_pixels(), size, interpolation=cv2.INTER_AREA),
            None,
            sanitize_depth(view.depth),
            view.camera_height,
            view.validity_mask,
            view.scan,
            camera_offset=offset,
        )
        must_verify, self._must_verify = self._must_verify and self.semantic_map.poses, False
        if odometry and not self._correct_odometry:
            self._map.integrate_keyframe(stored_view, measurement, odometry)
            return to_body_pose(odometry, offset)
        images, tracker = make_keyframe(view.rgb, measurement), self._map.tracker.pose_tracker
        if must_verify and not (odometry and tracker.is_continuous_with(images, odometry)):
            self._map.declare_lost()
        external_pose = odometry and view.map_transform and view.map_transform.compose(odometry)
        scan = extract_range_scan(measurement, view.scan, offset)
        frame = TrackingInput(odometry, external_pose, images, scan, measurement)
        self._map.track_keyframe(stored_view, frame, can_be_lost)
        return to_body_pose(self._map.tracker.pose_tracker.pose, offset)

    def _set_latest_view(
        self, view: View, prediction: FramePrediction | None, odometry: Pose
    ) -> None:
        self._latest_view, self._latest_prediction = view, prediction
        self.odometry, self.pose = odometry, self._map.tracker.pose_tracker.predict_pose(odometry)
        if self._with_occupancy and not self._map.withheld:
            self.semantic_map.occupancy.clear_footprint(self.pose)

    def _measure_frames(self, views: Sequence[View]) -> Iterator[FrameMeasurement]:
        thread_count = min(numba.config.NUMBA_NUM_THREADS, MAX_PERCEPTION_THREADS)
        with ThreadPoolExecutor(
            thread_count if self.perception_model.is_thread_safe else 1
        ) as pool:
            yield from pool.map(lambda view: measure_frame(self._predict_frame(view), view), views)

    def _predict_frame(self, view: View) -> FramePrediction:
        return self.perception_model.predict_frame(fill_depth_holes(view))


def exceeds_keyframe_spacing(motion: Pose) -> bool:
    """Return whether `motion` since the last keyframe is large enough for another."""
    return (
        math.hypot(motion.x, motion.y) > KEYFRAME_SPACING_METRES
        or abs(motion.yaw) > KEYFRAME_SPACING_RADIANS
    )


def is_odometry_jump(previous: Pose, current: Pose, limit: float = MAX_ODOMETRY_JUMP) -> bool:
    """Return whether two consecutive odometry readings are too far apart to be continuous."""
    motion = previous.relative_pose_to(current)
    return max(math.hypot(motion.x, motion.y), abs(motion.yaw)) > limit
