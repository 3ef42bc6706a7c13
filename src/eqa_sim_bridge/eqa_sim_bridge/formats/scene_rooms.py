"""Finds the rooms of a mesh scene: from its floor nodes, or else from its wall geometry."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from eqa_core import EqaError
from eqa_sim_bridge.formats import assembly
from eqa_sim_bridge.formats.label_inference import infer_room_type, tokenize_name
from eqa_sim_bridge.formats.scene_nodes import compute_area_vectors
from eqa_sim_bridge.houses.model import Instance

CELL_SIZE_METRES = 0.05
BORDER_METRES = 0.5
MIN_ROOM_AREA_SQUARE_METRES = 1.2
MAX_DOORWAY_WIDTH_METRES = 1.3
# A wider opening separates two spaces only if both are MIN_ROOM_TO_OPENING_RATIO times as wide.
OPENING_WIDTHS_METRES = (1.7, 2.2, 2.8)
MIN_ROOM_TO_OPENING_RATIO = 1.3
MIN_ROOM_WIDTH_METRES = 0.6
WALL_HEIGHT_RANGE_METRES = (0.5, 2.3)  # includes lintels, which close doorways
MAX_WALL_NORMAL_Z = 0.5
FLOOR_MERGE_RADIUS_METRES = 0.005
WALL_SEARCH_RADIUS_METRES = 0.25
MIN_WALLED_FRACTION = 0.7  # of the perimeter of an unnamed floor or an unfurnished room
BARRIER_LABELS = ("wall", "door", "window")
EXTERIOR_INDEX = 1


def find_rooms(instances: Sequence[Instance]) -> tuple[list[tuple[str, shapely.Polygon]], bool]:
    """Return the rooms' names and disjoint polygons, and whether they come from floor nodes."""
    floors = [instance for instance in instances if instance.label == "floor"]
    rooms = [(floor.name, part) for floor in floors for part in _compute_floor_polygons(floor)]
    if rooms and all(_is_room_name(name) for name, _ in rooms):
        return _remove_overlaps(rooms), True
    walls = _select_wall_triangles(instances)
    if not len(walls):
        if not rooms:
            raise EqaError("The scene has neither floors nor walls, so it has no rooms.")
        outline = shapely.union_all([polygon for _, polygon in rooms])
        return _name_rooms(assembly.extract_polygons(outline)), False
    assembly.check_extent([shapely.box(*walls.min(axis=(0, 1)), *walls.max(axis=(0, 1)))])
    grid = _WallGrid(walls)
    if len(rooms) > 1 and all(grid.is_walled(polygon) for _, polygon in rooms):
        return _remove_overlaps(rooms), True
    centers = shapely.multipoints(
        [
            instance.box.mean(axis=0)[:2]
            for instance in instances
            if instance.label not in (*BARRIER_LABELS, "floor", "ceiling")
        ]
        or np.empty((0, 2))
    )
    polygons = [
        polygon
        for polygon in grid.segment_rooms()
        if polygon.intersects(centers) or grid.is_walled(polygon)
    ]
    if not polygons and not rooms:
        raise EqaError("The scene's walls enclose no room, and it has no floor.")
    return _name_rooms(polygons or [polygon for _, polygon in rooms]), False


def _is_room_name(name: str) -> bool:
    return "room" in tokenize_name(name) or infer_room_type(name) is not None


def _name_rooms(polygons: Sequence[shapely.Polygon]) -> list[tuple[str, shapely.Polygon]]:
    ordered = sorted(polygons, key=lambda polygon: -polygon.area)
    return [(f"room {number}", polygon) for number, polygon in enumerate(ordered, start=1)]


def _compute_floor_polygons(floor: Instance) -> list[shapely.Polygon]:
    triangles = floor.mesh.triangles
    upward = triangles[compute_area_vectors(triangles)[:, 2] > 1e-8, :, :2]
    outline = shapely.union_all(shapely.polygons(upward.astype(float)), grid_size=1e-4)
    for distance in (FLOOR_MERGE_RADIUS_METRES, -FLOOR_MERGE_RADIUS_METRES):
        outline = outline.buffer(distance, join_style="mitre")
    return [
        part.simplify(1e-3)
        for part in assembly.extract_polygons(outline)
        if part.area >= MIN_ROOM_AREA_SQUARE_METRES
    ]


def _remove_overlaps(
    rooms: Sequence[tuple[str, shapely.Polygon]],
) -> list[tuple[str, shapely.Polygon]]:
    """Return `rooms`, largest first, with each overlap assigned to the smaller room."""
    assembly.check_extent([polygon for _, polygon in rooms])
    result, assigned_area = [], shapely.Polygon()
    for name, polygon in sorted(rooms, key=lambda room: room[1].area):
        parts = assembly.extract_polygons(polygon.difference(assigned_area))
        result += [(name, part) for part in parts if part.area >= MIN_ROOM_AREA_SQUARE_METRES]
        assigned_area = assigned_area.union(polygon)
    return result[::-1]


def _select_wall_triangles(instances: Sequence[Instance]) -> np.ndarray:
    """Return the (T, 3, 2) plan projection of the vertical faces that bound rooms."""
    triangles = np.concatenate(
        [np.empty((0, 3, 3))]
        + [instance.mesh.triangles for instance in instances if instance.label in BARRIER_LABELS]
    )
    normals, z = compute_area_vectors(triangles), triangles[..., 2]
    is_vertical = np.abs(normals[:, 2]) < MAX_WALL_NORMAL_Z * np.linalg.norm(normals, axis=1)
    low, high = WALL_HEIGHT_RANGE_METRES
    return triangles[is_vertical & (z.max(axis=1) > low) & (z.min(axis=1) < high), :, :2]


class _WallGrid:
    """A plan of the walls, indexed [row = y, column = x]."""

    def __init__(self, walls: np.ndarray) -> None:
        self._origin = walls.min(axis=(0, 1)) - BORDER_METRES
        cells = self._to_cells(walls)
        columns, rows = cells.max(axis=(0, 1)) + round(BORDER_METRES / CELL_SIZE_METRES)
        free = np.ones((rows, columns), np.uint8)
        cv2.polylines(free, list(np.unique(cells, axis=0)), True, 0, lineType=cv2.LINE_4)
        self._clearance = cv2.distanceTransform(free, cv2.DIST_L2, 5) * CELL_SIZE_METRES
        hull = cv2.convexHull(cells.reshape(-1, 2))
        self._is_inside = cv2.fillConvexPoly(np.zeros_like(free), hull, 1).astype(bool)

    def _to_cells(self, points: np.ndarray) -> np.ndarray:
        return np.rint((points - self._origin) / CELL_SIZE_METRES).astype(np.int32)

    def is_walled(self, polygon: shapely.Polygon) -> bool:
        """Return whether MIN_WALLED_FRACTION of the perimeter of `polygon` is next to a wall."""
        points = shapely.line_interpolate_point(
            polygon.exterior, np.arange(200) / 200, normalized=True
        )
        cells = self._to_cells(shapely.get_coordinates(points))
        columns, rows = cells.clip(0, np.array(self._clearance.shape[::-1]) - 1).T
        is_near = self._clearance[rows, columns] < WALL_SEARCH_RADIUS_METRES
        return bool(is_near.mean() >= MIN_WALLED_FRACTION)

    def segment_rooms(self) -> list[shapely.Polygon]:
        """Return the free areas that remain connected when doorways are closed."""
        is_free = (self._clearance > 0) & self._is_inside
        labels = np.where(self._is_inside, 0, EXTERIOR_INDEX).astype(np.float32)
        # Wide rooms first; the second pass finds corridors and closets in the remaining area.
        for width in (MAX_DOORWAY_WIDTH_METRES, MIN_ROOM_WIDTH_METRES):
            is_core = is_free & (labels == 0) & (self._clearance > width / 2)
            _, cores = cv2.connectedComponents(is_core.astype(np.uint8), connectivity=4)
            grown = np.where(cores > 0, cores + labels.max(), 0).astype(np.float32)
            _grow_labels(grown, is_free & (labels == 0), width / 2 + CELL_SIZE_METRES)
            areas = np.bincount(grown.astype(int).ravel()) * CELL_SIZE_METRES**2
            labels += grown * (areas[grown.astype(int)] >= MIN_ROOM_AREA_SQUARE_METRES)
        _grow_labels(labels, is_free, MAX_DOORWAY_WIDTH_METRES)
        for width in OPENING_WIDTHS_METRES:
            self._split_at_openings(labels, width)
        polygons = []
        for index in np.unique(labels[labels > EXTERIOR_INDEX]):
            mask = (labels == index).astype(np.uint8)
            contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            points = max(contours, key=cv2.contourArea)[:, 0] * CELL_SIZE_METRES + self._origin
            outline = shapely.Polygon(points).buffer(0).simplify(CELL_SIZE_METRES)
            polygons += assembly.extract_polygons(outline)
        rooms = _remove_overlaps([("", polygon) for polygon in polygons]) if polygons else []
        return [polygon for _, polygon in rooms]

    def _split_at_openings(self, labels: np.ndarray, width: float) -> None:
        """Split the rooms of `labels` in place at openings narrower than `width` metres."""
        is_wide = self._clearance > MIN_ROOM_TO_OPENING_RATIO * width / 2
        for index in np.unique(labels[is_wide & (labels > EXTERIOR_INDEX)]):
            is_room = labels == index
            is_core = is_room & (self._clearance > width / 2)
            _, cores = cv2.connectedComponents(is_core.astype(np.uint8), connectivity=4)
            if len(wide_cores := np.unique(cores[is_room & is_wide])) > 1:
                grown = np.where(np.isin(cores, wide_cores), cores + labels.max(), 0).astype(
                    np.float32
                )
                _grow_labels(grown, is_room, assembly.MAX_EXTENT_METRES)
                np.copyto(labels, grown, where=grown > 0)


def _grow_labels(labels: np.ndarray, is_free: np.ndarray, distance: float) -> None:
    """Extend the non-zero `labels` in place by `distance` metres, within `is_free`."""
    for _ in range(round(distance / CELL_SIZE_METRES)):
        labelled_count = np.count_nonzero(labels)
        for kernel_shape in ((1, 3), (3, 1)):  # one axis at a time, so no wall is crossed
            dilated = cv2.dilate(labels, np.ones(kernel_shape, np.uint8))
            np.copyto(labels, dilated, where=is_free & (labels == 0))
        if np.count_nonzero(labels) == labelled_count:
            break
