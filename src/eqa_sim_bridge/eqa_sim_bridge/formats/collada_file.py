"""Reads the node tree of a COLLADA file (.dae) in metres, without converting its axes."""

import io
import posixpath
import re
from typing import Any
from urllib.parse import unquote

import collada
import numpy as np
from collada.common import DaeBrokenRefError, DaeUnsupportedError

from eqa_core import EqaError
from eqa_sim_bridge.formats.files import SearchPathSource, resolve_relative_path
from eqa_sim_bridge.formats.mesh_conversion import SurfaceMaterial, convert_geometry
from eqa_sim_bridge.formats.scene_nodes import MeshPart, SceneLimits, SceneNode
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.formats.wavefront import DEFAULT_COLOR
from eqa_sim_bridge.houses.model import NO_TEXTURE

# Gazebo also searches these directories, relative to the mesh, for a texture's base name.
TEXTURE_DIRECTORIES = (".", "../materials/textures")
TEXTURE_ALPHA_CUTOFF = 0.5


def read_collada(files: SearchPathSource, name: str, textures: TextureStore) -> SceneNode:
    """Return the scene of the file `name`. Textures are read from `files`."""
    content = files.read(name) or b""
    if b"<!ENTITY" in content:
        raise EqaError(f"{name} declares XML entities, which are not supported.")
    try:
        document = collada.Collada(
            io.BytesIO(content), ignore=[DaeUnsupportedError, DaeBrokenRefError]
        )
        reader = _ColladaReader(files, name, textures)
        scale = np.diag([*[document.assetInfo.unitmeter or 1.0] * 3, 1])
        children = [reader.read_node(node, scale, 1) for node in document.scene.nodes]
    except EqaError:
        raise
    except Exception as error:  # pycollada raises many types for malformed input
        raise EqaError(f"{name} is not a readable COLLADA file ({error}).") from None
    return SceneNode("", children=tuple(child for child in children if not child.is_empty))


class _ColladaReader:
    def __init__(self, files: SearchPathSource, name: str, textures: TextureStore) -> None:
        self._files, self._name, self._textures = files, name, textures
        self._limits = SceneLimits()

    def read_node(self, node: Any, parent_matrix: np.ndarray, depth: int) -> SceneNode:
        self._limits.count_node(depth)
        matrix = parent_matrix @ node.matrix
        if not np.isfinite(matrix).all():
            raise EqaError(f"{self._name} has a transform that is not finite. Export it again.")
        parts = [
            part.apply_transform(matrix)
            for child in node.children
            if isinstance(child, collada.scene.GeometryNode)
            for primitive in child.geometry.primitives
            if (part := self._convert_primitive(primitive, child.materials))
        ]
        children = [
            self.read_node(
                child.node if isinstance(child, collada.scene.NodeNode) else child,
                matrix,
                depth + 1,
            )
            for child in node.children
            if isinstance(child, collada.scene.Node)
        ]
        name = node.xmlnode.get("name") or node.id or ""
        return SceneNode(name, tuple(parts), tuple(item for item in children if not item.is_empty))

    def _convert_primitive(self, primitive: Any, bindings: list[Any]) -> MeshPart | None:
        if isinstance(primitive, collada.polylist.Polylist):
            primitive = primitive.triangleset()
        if not isinstance(primitive, collada.triangleset.TriangleSet) or not len(primitive):
            return None
        self._limits.count_triangles(len(primitive))
        vertices = primitive.vertex[primitive.vertex_index].reshape(-1, 3)
        geometry = {"vertices": vertices, "faces": np.arange(len(vertices)).reshape(-1, 3)}
        if len(primitive.texcoordset):
            geometry["uvs"] = primitive.texcoordset[0][primitive.texcoord_indexset[0].ravel()]
        effects = [item.target.effect for item in bindings if item.symbol == primitive.material]
        material = self._convert_effect(effects[0].diffuse if effects else None)
        return convert_geometry(geometry, material, self._textures)

    def _convert_effect(self, diffuse: Any) -> SurfaceMaterial:
        # Exporters disagree on the sense of <transparency>, so it is ignored.
        if isinstance(diffuse, collada.material.Map):
            texture = self._load_texture(diffuse.sampler.surface.image.path)
            if texture != NO_TEXTURE:
                return SurfaceMaterial(np.ones(3), texture, alpha_cutoff=TEXTURE_ALPHA_CUTOFF)
        elif diffuse is not None:
            return SurfaceMaterial(np.array(diffuse[:3], float))
        return SurfaceMaterial(np.array(DEFAULT_COLOR) / 255)

    def _load_texture(self, uri: str) -> int:
        path = unquote(uri.strip()).replace("\\", "/").removeprefix("file://")
        references = [path, *(f"{item}/{posixpath.basename(path)}" for item in TEXTURE_DIRECTORIES)]
        names = [posixpath.normpath(resolve_relative_path(self._name, item)) for item in references]
        names.append(re.sub(r"^(\.\./)+", "", names[0]))  # relative to a search directory
        return self._textures.load_texture(next(filter(self._files.find_path, names), names[0]))
