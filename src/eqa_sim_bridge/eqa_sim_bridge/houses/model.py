"""The house model that every source produces. Metres; z is up and the floor is at z = 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eqa_core.motion import make_rotation_matrix

TEXTURE_SIZE = 64  # the default; mesh scenes have larger textures
NO_TEXTURE = -1
# The type of an imported room outside `ROOMS`. No question refers to it.
UNKNOWN_ROOM = "room"


@dataclass(frozen=True, eq=False)
class Mesh:
    """Single-sided triangles; front faces have counter-clockwise winding."""

    triangles: np.ndarray  # (T, 3 corners, xyz) float32
    colors: np.ndarray  # (T, 3) uint8 RGB; multiplies the texture
    uvs: np.ndarray  # (T, 3 corners, 2) float32; the texture repeats at integers
    textures: np.ndarray  # (T,) int16 index into House.textures, or NO_TEXTURE

    @classmethod
    def from_triangles(cls, triangles: np.ndarray, colors: np.ndarray) -> "Mesh":
        """Return an untextured mesh from (T, 3, 3) `triangles` and (3,) or (T, 3) RGB `colors`."""
        count = len(triangles)
        return cls(
            np.asarray(triangles, np.float32),
            np.broadcast_to(np.asarray(colors, np.uint8), (count, 3)),
            np.zeros((count, 3, 2), np.float32),
            np.full(count, NO_TEXTURE, np.int16),
        )

    @classmethod
    def concatenate(cls, meshes: Sequence["Mesh"]) -> "Mesh":
        """Return one mesh with the triangles of all `meshes`, in order."""
        return cls(
            np.concatenate([mesh.triangles for mesh in meshes]),
            np.concatenate([mesh.colors for mesh in meshes]),
            np.concatenate([mesh.uvs for mesh in meshes]),
            np.concatenate([mesh.textures for mesh in meshes]),
        )

    def select_triangles(self, rows: np.ndarray) -> "Mesh":
        """Return the triangles selected by `rows`, an index array or a (T,) boolean mask."""
        return Mesh(self.triangles[rows], self.colors[rows], self.uvs[rows], self.textures[rows])

    def apply_pose(self, position: Sequence[float], yaw: float) -> "Mesh":
        """Return the mesh rotated by `yaw` radians about z, then translated by `position`."""
        corners = self.triangles.reshape(-1, 3) @ make_rotation_matrix(yaw).T + position
        return replace(self, triangles=corners.reshape(-1, 3, 3).astype(np.float32))

    def to_double_sided(self) -> "Mesh":
        """Return the mesh plus its back faces, for models that are open or inconsistently wound."""
        back_faces = replace(self, triangles=self.triangles[:, ::-1], uvs=self.uvs[:, ::-1])
        return Mesh.concatenate([self, back_faces])

    def offset_texture_indices(self, offset: int) -> "Mesh":
        """Return the mesh with `offset` added to each texture index other than `NO_TEXTURE`."""
        textures = np.where(self.textures == NO_TEXTURE, NO_TEXTURE, self.textures + offset)
        return replace(self, textures=textures.astype(np.int16))


@dataclass(frozen=True)
class Light:
    """A room's point light."""

    position: tuple[float, float, float]
    color: tuple[float, float, float]  # gain for each of R, G, B; 1 is neutral


@dataclass(frozen=True, eq=False)
class Room:
    kind: str  # one of ROOMS, or UNKNOWN_ROOM
    outline: np.ndarray  # (N, 2), counter-clockwise, along the wall centrelines
    light: Light
    name: str = ""  # identifier in the source file

    @property
    def area(self) -> float:
        """The floor area in square metres."""
        x, y = self.outline.T
        return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


@dataclass(frozen=True, eq=False)
class Instance:
    """An object, or a structural element such as one room's side of a wall."""

    label: str  # one of CLASSES
    room: int  # index into House.rooms
    mesh: Mesh  # in world coordinates
    color: str | None = None  # one of COLORS; None if there is no dominant colour
    support: int | None = None  # index of the supporting instance
    name: str = ""  # identifier in the source file
    is_fallback: bool = False  # a built-in shape, used because the library had no model
    # No question is generated that depends on an ambiguous name. Only mesh scenes set these.
    alternative_labels: tuple[str, ...] = ()  # if the class is ambiguous, the plausible classes
    has_ambiguous_color: bool = False
    has_ambiguous_room: bool = False

    @cached_property
    def box(self) -> np.ndarray:
        """The (2, 3) axis-aligned bounding box: minimum and maximum x, y, z."""
        corners = self.mesh.triangles.reshape(-1, 3)
        return np.stack([corners.min(axis=0), corners.max(axis=0)])

    @property
    def volume(self) -> float:
        """The volume of the bounding box in cubic metres."""
        return float(np.prod(self.box[1] - self.box[0]))


@dataclass(frozen=True, eq=False)
class House:
    name: str
    rooms: tuple[Room, ...]
    instances: tuple[Instance, ...]
    textures: np.ndarray  # (N, size, size, 3) uint8, indexed [v, u]; the size is a power of two
    notes: tuple[str, ...] = ()  # importer warnings about estimated or omitted content

    def compute_mean_colors(self, mesh: Mesh) -> np.ndarray:
        """Return each triangle's mean RGB colour, (T, 3) from 0 to 255, for untextured display."""
        return mesh.colors * self._texture_means[mesh.textures]

    @cached_property
    def _texture_means(self) -> np.ndarray:
        return np.vstack([self.textures.mean(axis=(1, 2)) / 255, np.ones(3)])  # NO_TEXTURE is last
