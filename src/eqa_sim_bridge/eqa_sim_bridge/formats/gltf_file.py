"""Reads the node tree of a glTF 2 file (.gltf or .glb), without converting its axes."""

import base64
import io
import json
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
from trimesh.exchange.gltf import load_gltf

from eqa_core import EqaError
from eqa_sim_bridge.formats.files import FileSource, resolve_relative_path
from eqa_sim_bridge.formats.mesh_conversion import SurfaceMaterial, convert_geometry
from eqa_sim_bridge.formats.scene_nodes import (
    MAX_NODES,
    MAX_SCENE_TRIANGLES,
    MeshPart,
    SceneLimits,
    SceneNode,
)
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.houses.model import NO_TEXTURE

GLB_MAGIC = b"glTF"
GLB_HEADER = struct.Struct("<4sIII4s")  # magic, version, length, JSON length, JSON chunk type
CHUNK_HEADER_BYTES = 8
MAX_ACCESSOR_ELEMENTS = 12 * MAX_SCENE_TRIANGLES  # in all accessors together
GLASS_OPACITY = 0.3  # of transmissive materials, and the minimum for materials named as glass
CLASS_KEYS = ("class", "category", "label", "semantic_class", "objectType")  # in a node's extras
SUPPORTED_EXTENSION_PREFIXES = (
    "KHR_materials_", "KHR_texture_", "KHR_lights_", "KHR_mesh_quantization",
    "KHR_draco_mesh_compression", "EXT_texture_",
)  # fmt: skip

Json = dict[str, Any]


def read_gltf(
    files: FileSource, name: str, textures: TextureStore, limits: SceneLimits
) -> SceneNode:
    """Return the default scene of the file `name`. Referenced files are read from `files`."""
    content = files.read(name)
    if content is None:
        raise EqaError(f"{name} is missing or empty.")
    try:
        header, binary_chunk = _split_container(content)
        _check_header(header)
        buffers = _load_buffers(header, binary_chunk, files, name)
        return _GltfReader(name, header, buffers, textures).read_root(limits)
    except EqaError:
        raise
    except Exception as error:  # trimesh and DracoPy raise many types for malformed input
        raise EqaError(
            f"{name} is not a readable glTF 2 file ({type(error).__name__}: {error})."
        ) from None


def _split_container(content: bytes) -> tuple[Json, bytes]:
    """Return the JSON header and the binary chunk, which is empty in a .gltf file."""
    if not content.startswith(GLB_MAGIC):
        return json.loads(content), b""
    _, _, length, json_length, _ = GLB_HEADER.unpack_from(content)
    if length > len(content):
        raise EqaError(f"The file is truncated: it has {len(content):,} of {length:,} bytes.")
    end = GLB_HEADER.size + json_length
    return json.loads(content[GLB_HEADER.size : end]), content[end + CHUNK_HEADER_BYTES :]


def _check_header(header: Json) -> None:
    for extension in header.get("extensionsRequired", ()):
        if not extension.startswith(SUPPORTED_EXTENSION_PREFIXES):
            raise EqaError(f"The extension {extension} is not supported. Export without it.")
    if len(header.get("nodes", ())) > MAX_NODES:
        raise EqaError(f"The scene has more than {MAX_NODES:,} nodes. Merge or remove some.")
    element_count = sum(abs(accessor["count"]) for accessor in header.get("accessors", ()))
    if element_count > MAX_ACCESSOR_ELEMENTS:
        raise EqaError(
            f"The accessors have {element_count:,} elements; the limit is "
            f"{MAX_ACCESSOR_ELEMENTS:,}. Simplify the meshes."
        )
    children = [child for node in header.get("nodes", ()) for child in node.get("children", ())]
    if len(set(children)) < len(children):
        raise EqaError("A node has several parents, which glTF does not allow.")


def _load_buffers(
    header: Json, binary_chunk: bytes, files: FileSource, name: str
) -> dict[str, bytes]:
    """Return the buffers' contents by URI, and replace each URI in `header` with its index."""
    buffers, contents = {}, {"": binary_chunk}
    for index, buffer in enumerate(header.get("buffers", ())):
        if (uri := buffer.get("uri", "")) not in contents:
            is_embedded = uri.startswith("data:")
            content = _decode_data_uri(uri) if is_embedded else files.read(_resolve_uri(name, uri))
            if content is None:
                raise EqaError(f"The buffer {uri!r} is missing, or outside the scene's directory.")
            contents[uri] = content
        buffer["uri"], buffers[str(index)] = str(index), contents[uri]
    return buffers


def _decode_data_uri(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def _resolve_uri(name: str, uri: str) -> str:
    return resolve_relative_path(name, unquote(uri))


class _GltfReader:
    def __init__(
        self, name: str, header: Json, buffers: dict[str, bytes], textures: TextureStore
    ) -> None:
        self._header, self._buffers, self._textures = header, buffers, textures
        # trimesh renames duplicate names, so nodes and materials are given their index as a name.
        nodes = [
            {**{key: node[key] for key in node.keys() - {"camera"}}, "name": f"{index}#"}
            for index, node in enumerate(header.get("nodes", ()))
        ]
        # Materials are converted from the header, since trimesh rounds their linear colours to
        # 8 bits, ignores texture transforms and decodes images without a size limit.
        materials = [{"name": str(index)} for index in range(len(header.get("materials", ())))]
        renamed = json.dumps({**header, "nodes": nodes, "materials": materials, "images": []})
        loaded = load_gltf(io.BytesIO(renamed.encode()), buffers)
        self._geometries, self._root_frame = loaded["geometry"], loaded["base_frame"]
        self._edges: dict[str, list[Json]] = defaultdict(list)
        for edge in reversed(loaded["graph"]):
            self._edges[edge["frame_from"]].append(edge)
        self._name = name
        self._texture_indices: dict[int, int] = {}
        self._parts: dict[str, MeshPart | None] = {}
        scene = (header.get("scenes") or [{}])[header.get("scene", 0)]
        self._class_table = {
            index: class_name
            for table in _find_values(scene.get("extras"), ("classes",))
            if isinstance(table, dict)
            for class_name, index in table.items()
            if isinstance(index, int)
        }

    def read_root(self, limits: SceneLimits) -> SceneNode:
        return self._read_node({"frame_to": self._root_frame}, np.eye(4), 0, limits)

    def _read_node(
        self, edge: Json, matrix: np.ndarray, depth: int, limits: SceneLimits
    ) -> SceneNode:
        limits.count_node(depth)
        frame, matrix = edge["frame_to"], matrix @ edge.get("matrix", np.eye(4))
        if not np.isfinite(matrix).all():
            raise EqaError("A node has a transform that is not finite. Export the scene again.")
        # The primitives of a mesh with several materials are child frames that are not nodes.
        child_edges = [child for child in self._edges[frame] if child["frame_to"].endswith("#")]
        primitives = [child for child in self._edges[frame] if not child["frame_to"].endswith("#")]
        parts = []
        for key in (item["geometry"] for item in (edge, *primitives) if "geometry" in item):
            limits.count_triangles(len(self._geometries[key].get("faces", ())))
            if part := self._get_part(key):
                parts.append(part.apply_transform(matrix))
        children = [self._read_node(child, matrix, depth + 1, limits) for child in child_edges]
        node = self._header["nodes"][int(frame[:-1])] if depth else {}
        mesh = self._header["meshes"][node["mesh"]] if "mesh" in node else {}
        return SceneNode(
            str(node.get("name") or mesh.get("name", "")),
            tuple(parts),
            tuple(child for child in children if not child.is_empty),
            tuple(self._list_class_names([node.get("extras"), mesh.get("extras")])),
        )

    def _list_class_names(self, extras: list[Any]) -> Iterator[str]:
        for item in extras:
            for value in _find_values(item, (*CLASS_KEYS, "segmentation_class")):
                if isinstance(value, str):
                    yield value
                elif isinstance(value, int) and value in self._class_table:
                    yield self._class_table[value]

    def _get_part(self, key: str) -> MeshPart | None:
        if key not in self._parts:
            geometry = self._geometries[key]
            material = self._convert_material(getattr(geometry.get("visual"), "material", None))
            self._parts[key] = convert_geometry(geometry, material, self._textures)
        return self._parts[key]

    def _convert_material(self, loaded: Any) -> SurfaceMaterial:
        if loaded is None:
            return SurfaceMaterial(np.ones(3), is_linear=True)
        source = self._header["materials"][int(loaded.name)]
        extensions = source.get("extensions", {})
        specular = extensions.get("KHR_materials_pbrSpecularGlossiness", {})
        metallic = source.get("pbrMetallicRoughness", {})
        factor = specular.get("diffuseFactor") or metallic.get("baseColorFactor", (1, 1, 1, 1))
        reference = specular.get("diffuseTexture") or metallic.get("baseColorTexture", {})
        mode, opacity, cutoff = source.get("alphaMode"), 1.0, 0.0
        if mode == "MASK":
            cutoff = source.get("alphaCutoff", 0.5)
            opacity = float(factor[3] >= cutoff)
        elif mode == "BLEND":
            is_glass = "glass" in source.get("name", "").lower()
            opacity, cutoff = (max(factor[3], GLASS_OPACITY), 0.0) if is_glass else (factor[3], 0.3)
        if extensions.get("KHR_materials_transmission", {}).get("transmissionFactor", 0) > 0.5:
            opacity = GLASS_OPACITY
        uv_extension = reference.get("extensions", {}).get("KHR_texture_transform", {})
        return SurfaceMaterial(
            np.array(factor[:3], float),
            self._load_texture(reference["index"]) if reference else NO_TEXTURE,
            opacity,
            cutoff,
            bool(source.get("doubleSided")),
            is_linear=True,
            uv_transform=_compute_uv_transform(uv_extension),
        )

    def _load_texture(self, texture_index: int) -> int:
        image_index = min(
            _find_values(self._header["textures"][texture_index], ("source",)), default=None
        )
        if image_index is None:
            return NO_TEXTURE
        if image_index not in self._texture_indices:
            image = self._header["images"][image_index]
            name = f"Image {image.get('name') or image_index}"
            if "bufferView" in image:
                view = self._header["bufferViews"][image["bufferView"]]
                buffer = self._buffers[self._header["buffers"][view["buffer"]]["uri"]]
                start = view.get("byteOffset", 0)
                index = self._textures.add_encoded_image(
                    buffer[start : start + view["byteLength"]], name
                )
            elif image["uri"].startswith("data:"):
                index = self._textures.add_encoded_image(_decode_data_uri(image["uri"]), name)
            else:
                index = self._textures.load_texture(_resolve_uri(self._name, image["uri"]))
            self._texture_indices[image_index] = index
        return self._texture_indices[image_index]


def _compute_uv_transform(extension: Json) -> np.ndarray:
    """Return KHR_texture_transform as a (2, 3) affine map of coordinates whose v points up."""
    angle = extension.get("rotation", 0)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    matrix = np.eye(3)
    matrix[:2, :2] = rotation * extension.get("scale", (1, 1))
    matrix[:2, 2] = extension.get("offset", (0, 0))
    flip = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])
    return (flip @ matrix @ flip)[:2]


def _find_values(extras: Any, keys: tuple[str, ...]) -> Iterator[Any]:
    """Yield the values of `keys` in the dictionary `extras` and its nested dictionaries."""
    if isinstance(extras, dict):
        for key, value in extras.items():
            yield from [value] if key in keys else _find_values(value, keys)
