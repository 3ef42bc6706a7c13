"""The node tree that the glTF and SDF readers produce."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eqa_core import EqaError
from eqa_sim_bridge.houses.model import Mesh

MAX_NESTING_DEPTH = 64
MAX_NODES = 50_000
MAX_SCENE_TRIANGLES = 3_000_000  # after instancing and before simplification


@dataclass(frozen=True, eq=False)
class MeshPart:
    """Triangles that share a material."""

    mesh: Mesh
    is_double_sided: bool = False
    is_transparent: bool = False

    def apply_transform(self, matrix: np.ndarray) -> "MeshPart":
        """Return the part transformed by the (4, 4) `matrix`. A reflection keeps front faces."""
        corners = self.mesh.triangles.reshape(-1, 3) @ matrix[:3, :3].T + matrix[:3, 3]
        mesh = replace(self.mesh, triangles=corners.reshape(-1, 3, 3).astype(np.float32))
        if np.linalg.det(matrix[:3, :3]) < 0:
            mesh = replace(mesh, triangles=mesh.triangles[:, ::-1], uvs=mesh.uvs[:, ::-1])
        return replace(self, mesh=mesh)


@dataclass(frozen=True, eq=False)
class SceneNode:
    """A named node. All geometry is in the frame of the tree's root."""

    name: str
    parts: tuple[MeshPart, ...] = ()
    children: tuple["SceneNode", ...] = ()
    class_names: tuple[str, ...] = ()  # from metadata; they take precedence over `name`

    def iterate_nodes(self) -> Iterator["SceneNode"]:
        """Yield this node and its descendants, in pre-order."""
        yield self
        for child in self.children:
            yield from child.iterate_nodes()

    def collect_parts(self) -> list[MeshPart]:
        """Return the parts of this node and its descendants."""
        return [part for node in self.iterate_nodes() for part in node.parts]

    def apply_transform(self, matrix: np.ndarray) -> "SceneNode":
        """Return the tree transformed by the (4, 4) `matrix`."""
        return replace(
            self,
            parts=tuple(part.apply_transform(matrix) for part in self.parts),
            children=tuple(child.apply_transform(matrix) for child in self.children),
        )

    @property
    def is_empty(self) -> bool:
        """Whether there is no geometry. Readers omit empty children."""
        return not (self.parts or self.children)

    @cached_property
    def box(self) -> np.ndarray:
        """The (2, 3) axis-aligned bounding box of the node and its descendants."""
        points = np.concatenate(
            [part.mesh.triangles.reshape(-1, 3) for part in self.parts]
            + [child.box for child in self.children]
        )
        return np.stack([points.min(axis=0), points.max(axis=0)])

    @property
    def size(self) -> np.ndarray:
        """The (3,) side lengths of `box`."""
        return self.box[1] - self.box[0]


class SceneLimits:
    """Counts the nodes and triangles of a scene while it is read."""

    def __init__(self) -> None:
        self._node_count = self._triangle_count = 0

    def count_node(self, depth: int) -> None:
        """Count a node at nesting level `depth`. Raises EqaError past a limit."""
        self._node_count += 1
        if depth > MAX_NESTING_DEPTH:
            raise EqaError(
                f"The scene is nested more than {MAX_NESTING_DEPTH} levels deep, "
                "or has a circular reference."
            )
        if self._node_count > MAX_NODES:
            raise EqaError(f"The scene has more than {MAX_NODES:,} nodes. Merge or remove some.")

    def count_triangles(self, triangle_count: int) -> None:
        """Add `triangle_count` to the total. Raises EqaError past MAX_SCENE_TRIANGLES."""
        self._triangle_count += triangle_count
        if self._triangle_count > MAX_SCENE_TRIANGLES:
            raise EqaError(
                f"The scene has more than {MAX_SCENE_TRIANGLES:,} triangles. Simplify its meshes."
            )


def compute_area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Return the (T, 3) normals of (T, 3, 3) `triangles`, with the area as their length."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
