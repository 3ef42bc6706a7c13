"""Reads the visual geometry of a Gazebo world or model (SDF), with z up and in metres."""

from xml.etree.ElementTree import Element

import numpy as np

from eqa_core import EqaError
from eqa_sim_bridge.formats.scene_nodes import SceneLimits, SceneNode
from eqa_sim_bridge.formats.sdf_geometry import VisualReader
from eqa_sim_bridge.formats.sdf_poses import FrameScope, parse_pose
from eqa_sim_bridge.formats.sdf_resources import ModelPath
from eqa_sim_bridge.formats.textures import TextureStore

BUILT_IN_MODELS = ("sun", "ground_plane", "ground plane")  # omitted without a note if not found


def read_sdf(files: ModelPath, name: str, textures: TextureStore) -> tuple[SceneNode, list[str]]:
    """Return the tree of models, links and visuals in `name`, and the URIs of missing models."""
    document = files.parse_xml(name)
    scope = document.find("world")
    if scope is None:
        scope = document  # a file with one model is read as a world that contains it
    if document.tag != "sdf":
        raise EqaError(f"The root element is <{document.tag}>; expected <sdf>.")
    reader = _SdfReader(files, textures)
    scope = reader.expand_includes(scope, name, 0)
    # A world saved by Gazebo has the models' current poses in <state>.
    saved_poses = {
        model.get("name"): parse_pose(model.find("pose"))
        for model in scope.findall("state/model[pose]")
    }
    return reader.read_scope(scope, np.eye(4), saved_poses), reader.missing_models


class _SdfReader:
    def __init__(self, files: ModelPath, textures: TextureStore) -> None:
        self.missing_models: list[str] = []
        self._files, self._limits = files, SceneLimits()
        self._visuals = VisualReader(files, textures, self._limits)
        self._documents: dict[str, Element] = {}
        self._file_names: dict[Element, str] = {}  # the file that defines each expanded scope
        self._source_names: dict[Element, str] = {}  # of included models, before renaming

    def expand_includes(self, scope: Element, file_name: str, depth: int) -> Element:
        """Return a copy of `scope` in which each <include> is replaced with its <model>."""
        self._limits.count_node(depth)
        expanded = Element(scope.tag, dict(scope.attrib))
        self._file_names[expanded] = file_name
        for child in scope:
            if child.tag == "model":
                expanded.append(self.expand_includes(child, file_name, depth + 1))
            elif child.tag != "include":
                self._limits.count_node(depth)
                expanded.append(child)
            elif (model := self._load_include(child, file_name, depth + 1)) is not None:
                expanded.append(model)
        return expanded

    def _load_include(self, include: Element, referrer: str, depth: int) -> Element | None:
        uri = include.findtext("uri", "").strip()
        base_name = uri.rstrip("/").rpartition("/")[2]
        if not (name := self._files.resolve_uri(uri, referrer)):
            if base_name.lower().replace("%20", " ") not in BUILT_IN_MODELS:
                self.missing_models.append(uri)
            return None
        file_name = self._files.find_model_file(name)
        if file_name not in self._documents:
            self._documents[file_name] = self._files.parse_xml(file_name)
        if (source := self._documents[file_name].find("model")) is None:
            return None  # a light or an actor
        model = self.expand_includes(source, file_name, depth)
        self._source_names[model] = name.rpartition("/")[2].removesuffix(".sdf")
        for tag in ("name", "placement_frame"):
            if value := include.findtext(tag, "").strip():
                model.set(tag, value)
        if (pose := include.find("pose")) is not None:
            model.insert(0, pose)  # takes precedence over the model's own
        return model

    def read_scope(
        self, scope: Element, matrix: np.ndarray, saved_poses: dict[str | None, np.ndarray]
    ) -> SceneNode:
        """Return the tree of an expanded <world> or <model>, whose world pose is `matrix`."""
        frames, children = FrameScope(scope), []
        for child in scope:
            if child.tag == "model":
                pose = saved_poses.get(child.get("name"))
                pose = matrix @ frames.resolve_pose(child) if pose is None else pose
                children.append(self.read_scope(child, pose, {}))
            elif child.tag == "link":
                visuals = [
                    self._read_visual(
                        visual, matrix @ frames.resolve_pose(visual, child.get("name", "")), scope
                    )
                    for visual in child.findall("visual")
                ]
                children.append(_create_group(child.get("name", ""), visuals))
        source_name = self._source_names.get(scope)
        return _create_group(scope.get("name", ""), children, (source_name,) if source_name else ())

    def _read_visual(self, visual: Element, matrix: np.ndarray, scope: Element) -> SceneNode:
        self._limits.count_node(0)
        parts = self._visuals.read_visual(visual, self._file_names[scope])
        return SceneNode(
            visual.get("name", ""), tuple(part.apply_transform(matrix) for part in parts)
        )


def _create_group(
    name: str, children: list[SceneNode], class_names: tuple[str, ...] = ()
) -> SceneNode:
    return SceneNode(name, (), tuple(item for item in children if not item.is_empty), class_names)
