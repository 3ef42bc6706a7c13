"""Converts an SDF <visual>, a primitive shape or a mesh file with a material, to mesh parts."""

import io
import posixpath
import re
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from trimesh import creation
from trimesh.exchange.stl import load_stl
from trimesh.geometry import align_vectors

from eqa_core import EqaError
from eqa_core.labels import COLORS
from eqa_sim_bridge.formats.collada_file import read_collada
from eqa_sim_bridge.formats.gltf_file import read_gltf
from eqa_sim_bridge.formats.label_inference import tokenize_name
from eqa_sim_bridge.formats.mesh_conversion import (
    MAX_TRANSPARENT_OPACITY,
    SurfaceMaterial,
    convert_geometry,
)
from eqa_sim_bridge.formats.scene_nodes import (
    MeshPart,
    SceneLimits,
    SceneNode,
    compute_area_vectors,
)
from eqa_sim_bridge.formats.sdf_poses import parse_numbers
from eqa_sim_bridge.formats.sdf_resources import ModelPath
from eqa_sim_bridge.formats.sweet_home_walls import triangulate_polygon
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.formats.wavefront import DEFAULT_COLOR, GLASS_COLOR, read_obj
from eqa_sim_bridge.houses.model import NO_TEXTURE, Mesh

ROUND_SECTION_COUNT = 24
MAX_PLANE_SIZE_METRES = 400
# Colours for the words in the names of Gazebo's own materials, such as "Gazebo/Wood".
SCRIPT_COLORS = {
    **COLORS, "gray": COLORS["grey"], "wood": (150, 105, 65), "bricks": (150, 80, 60),
    "grass": COLORS["green"], "gold": (212, 175, 55), "turquoise": COLORS["teal"],
}  # fmt: skip


class VisualReader:
    """Reads visuals, loading each mesh file once."""

    def __init__(self, files: ModelPath, textures: TextureStore, limits: SceneLimits) -> None:
        self._files, self._textures, self._limits = files, textures, limits
        self._mesh_files: dict[str, SceneNode] = {}

    def read_visual(self, visual: Element, referrer: str) -> list[MeshPart]:
        """Return the parts of `visual` in its own frame. `referrer` is the file that defines it."""
        shape = visual.find("geometry/*")
        opacity = 1 - float(parse_numbers(visual.find("transparency"), (0,))[0].clip(0, 1))
        if shape is None or shape.tag == "empty" or opacity == 0:
            return []
        if shape.tag == "mesh":
            parts = self._read_mesh(shape, referrer)
        elif (triangles := _build_primitive(shape)) is not None:
            mesh = Mesh.from_triangles(triangles, np.array(DEFAULT_COLOR))
            parts = [MeshPart(replace(mesh, uvs=_project_uvs(triangles)))] if len(triangles) else []
        else:
            self._textures.missing_files.append(f"The <{shape.tag}> geometry in {referrer}")
            return []
        self._limits.count_triangles(sum(len(part.mesh.triangles) for part in parts))
        color, texture = self._read_material(visual.find("material"), referrer)
        return [_apply_material(part, color, texture, opacity) for part in parts]

    def _read_mesh(self, mesh: Element, referrer: str) -> list[MeshPart]:
        uri = mesh.findtext("uri", "").strip()
        if not (name := self._files.resolve_uri(uri, referrer)):
            self._textures.missing_files.append(uri)
            return []
        if name not in self._mesh_files:
            self._mesh_files[name] = self._read_mesh_file(name)
        node, offset = self._mesh_files[name], np.eye(4)
        if submesh_name := mesh.findtext("submesh/name", "").strip():
            matches = [item for item in node.iterate_nodes() if item.name == submesh_name]
            if not matches:
                self._textures.missing_files.append(f"The submesh {submesh_name!r} of {name}")
                return []
            node = SceneNode(submesh_name, children=tuple(matches))
            if mesh.findtext("submesh/center", "").strip() in ("true", "1"):
                offset[:3, 3] = -node.box.mean(axis=0)
        scale = np.diag([*parse_numbers(mesh.find("scale"), (1, 1, 1)), 1])
        return [part.apply_transform(scale @ offset) for part in node.collect_parts()]

    def _read_mesh_file(self, name: str) -> SceneNode:
        """Return the file's geometry in metres. As in Gazebo, its axes are not converted."""
        suffix = posixpath.splitext(name)[1].lower()
        if suffix == ".dae":
            return read_collada(self._files, name, self._textures)
        if suffix in (".glb", ".gltf"):
            return read_gltf(self._files, name, self._textures, SceneLimits())
        if suffix == ".obj":
            groups, _ = read_obj(self._files, name, self._textures, tint_textures=False)
            nodes = (SceneNode(group.name, (MeshPart(group.mesh, True),)) for group in groups)
            return SceneNode("", children=tuple(nodes))
        if suffix != ".stl":
            raise EqaError(f"{name} is not a COLLADA, OBJ, STL or glTF file. Convert it to one.")
        try:
            loaded = load_stl(io.BytesIO(self._files.read(name) or b""))
        except Exception as error:  # trimesh raises many types for malformed input
            raise EqaError(f"{name} is not a readable STL file ({error}).") from None
        material = SurfaceMaterial(np.array(DEFAULT_COLOR) / 255)
        solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
        parts = [convert_geometry(solid, material, self._textures) for solid in solids]
        return SceneNode("", tuple(filter(None, parts)))

    def _read_material(
        self, material: Element | None, referrer: str
    ) -> tuple[np.ndarray | None, int]:
        """Return the RGB colour from 0 to 255, or None if unspecified, and the texture index."""
        if material is None:
            return None, NO_TEXTURE
        color, texture = None, NO_TEXTURE
        if script_name := material.findtext("script/name", "").strip():
            color, texture = self._read_script(material, script_name, referrer)
        if uri := material.findtext("pbr/*/albedo_map", "").strip():
            texture = self._textures.load_texture(self._files.resolve_uri(uri, referrer) or uri)
        # With a script, <ambient> and <diffuse> are usually an editor's defaults.
        for tag in ("diffuse", "ambient") if color is None else ():
            if (text := material.findtext(tag, "")).strip():
                default = (1,) * (3 if len(text.split()) == 3 else 4)
                return 255 * parse_numbers(material.find(tag), default)[:3].clip(0, 1), texture
        return color, texture

    def _read_script(
        self, material: Element, script_name: str, referrer: str
    ) -> tuple[np.ndarray | None, int]:
        """Return the colour and texture of an OGRE material, estimated by name if undefined."""
        uris = [uri.text or "" for uri in material.findall("script/uri")]
        names = [name for uri in uris if (name := self._files.resolve_uri(uri, referrer))]
        scripts = "\n".join(
            (self._files.read(script) or b"").decode(errors="replace")
            for name in names
            for script in self._list_script_files(name)
        )
        pattern = rf"(?ms)^[ \t]*material\s+{re.escape(script_name)}\s(.*?)(?=^[ \t]*material\s|\Z)"
        body = match[1] if (match := re.search(pattern, scripts)) else ""
        if image := re.search(r"\btexture\s+(\S+)", body):
            candidates = [f"{name}/{image[1]}" for name in names]
            found_name = next(filter(self._files.find_path, candidates), image[1])
            if (texture := self._textures.load_texture(found_name)) != NO_TEXTURE:
                return np.full(3, 255), texture
        for keyword in ("diffuse", "ambient"):
            if numbers := re.search(keyword + r"\s+(\d*\.?\d+)" * 3, body):
                return 255 * np.array(numbers.groups(), float).clip(0, 1), NO_TEXTURE
        colors = [
            SCRIPT_COLORS[word] for word in tokenize_name(script_name) if word in SCRIPT_COLORS
        ]
        return (np.array(colors[-1]) if colors else None), NO_TEXTURE

    def _list_script_files(self, name: str) -> list[str]:
        path = self._files.find_path(name)
        if path and path.is_dir():
            return [f"{name}/{file.name}" for file in sorted(path.glob("*.material"))]
        return [name]


def _apply_material(
    part: MeshPart, color: np.ndarray | None, texture: int, opacity: float
) -> MeshPart:
    mesh = part.mesh
    if texture != NO_TEXTURE:
        mesh = replace(mesh, textures=np.full_like(mesh.textures, texture))
        color = np.full(3, 255) if color is None else color
    colors = mesh.colors if color is None else np.broadcast_to(color, mesh.colors.shape)
    colors = np.rint(colors * opacity + GLASS_COLOR * (1 - opacity)).astype(np.uint8)
    is_transparent = part.is_transparent or opacity < MAX_TRANSPARENT_OPACITY
    return MeshPart(replace(mesh, colors=colors), part.is_double_sided, is_transparent)


def _build_primitive(shape: Element) -> np.ndarray | None:
    """Return the (T, 3, 3) triangles of a primitive shape, or None if it is not supported."""
    if shape.tag == "box":
        return creation.box(np.abs(parse_numbers(shape.find("size"), (1, 1, 1)))).triangles
    if shape.tag == "plane":
        size = parse_numbers(shape.find("size"), (1, 1)).clip(0, MAX_PLANE_SIZE_METRES)
        corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * [*size / 2, 0]
        normal = parse_numbers(shape.find("normal"), (0, 0, 1))
        rotation = align_vectors([0, 0, 1], normal)[:3, :3] if normal.any() else np.eye(3)
        return (corners @ rotation.T)[[[0, 1, 2], [0, 2, 3]]]
    if shape.tag == "polyline":
        return _extrude_polyline(shape)
    radius = abs(parse_numbers(shape.find("radius"), (1 if shape.tag != "capsule" else 0.5,))[0])
    length = abs(parse_numbers(shape.find("length"), (1,))[0])
    if shape.tag in ("sphere", "ellipsoid"):
        radii = np.abs(parse_numbers(shape.find("radii"), (radius,) * 3))
        return creation.icosphere(2).triangles * radii
    if shape.tag == "cylinder":
        return creation.cylinder(1, 1, ROUND_SECTION_COUNT).triangles * (radius, radius, length)
    if shape.tag == "cone":
        unit_cone = creation.cone(1, 1, ROUND_SECTION_COUNT).triangles - (0, 0, 0.5)
        return unit_cone * (radius, radius, length)
    if shape.tag == "capsule":
        return creation.capsule(length, radius, [ROUND_SECTION_COUNT // 2] * 2).triangles
    return None


def _extrude_polyline(shape: Element) -> np.ndarray:
    points = [parse_numbers(point, (0, 0)) for point in shape.findall("point")]
    if len(points) < 3:
        raise EqaError(f"A <polyline> has {len(points)} points; expected at least 3.")
    corners = triangulate_polygon(shapely.make_valid(shapely.Polygon(points)))
    height = parse_numbers(shape.find("height"), (1,))[0]
    if not len(corners) or not height:
        return np.empty((0, 3, 3))
    vertices, faces = np.unique(corners.reshape(-1, 2), axis=0, return_inverse=True)
    return creation.extrude_triangulation(vertices, faces.reshape(-1, 3), height).triangles


def _project_uvs(triangles: np.ndarray) -> np.ndarray:
    """Return (T, 3, 2) coordinates that map a texture once onto each side of the bounding box."""
    if not len(triangles):
        return np.empty((0, 3, 2), np.float32)
    low = triangles.min(axis=(0, 1))
    normalized = (triangles - low) / (triangles.max(axis=(0, 1)) - low + 1e-12)
    normal_axes = np.abs(compute_area_vectors(triangles)).argmax(axis=1)
    uv_axes = np.array([[1, 2], [0, 2], [0, 1]])[normal_axes]
    return np.take_along_axis(normalized, uv_axes[:, None], axis=2).astype(np.float32)
