"""glTF scenes as houses. The fixtures are written from the format's specification."""

import base64
import io
import json
import struct

import numpy as np
import pytest
import shapely
import trimesh
from PIL import Image

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import OBJECTS
from eqa_lab.evaluation.house_sources import resolve_houses
from eqa_sim_bridge.formats import scene_nodes
from eqa_sim_bridge.houses.sources import generate_house, load_house
from eqa_sim_bridge.question_generation import list_candidate_qa_pairs, list_qa_pairs
from eqa_sim_bridge.world import World

CUBE = trimesh.creation.box().triangles.astype(np.float32)
BLUE, RED, WHITE = (40, 80, 205), (215, 35, 32), (243, 243, 240)
Z_UP_TO_Y_UP = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


class SceneBuilder:
    """Builds a scene from one unindexed cube without normals. Arguments have z up, in metres."""

    def __init__(self):
        uvs = np.stack([CUBE[..., 1] + 0.5, 0.5 - CUBE[..., 2]], axis=-1)
        self.binary = b""
        self.header = {"asset": {"version": "2.0"}, "scene": 0, "scenes": [{"nodes": [0]}]}
        self.header["nodes"] = [{"name": "Root", "children": []}]
        self.attributes = {
            "POSITION": self.add_accessor(CUBE),
            "TEXCOORD_0": self.add_accessor(uvs),
        }

    def append_entry(self, key, entry):
        self.header.setdefault(key, []).append(entry)
        return len(self.header[key]) - 1

    def add_view(self, content):
        view = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(content)}
        self.binary += content + bytes(-len(content) % 4)
        return self.append_entry("bufferViews", view)

    def add_accessor(self, array):
        view = self.add_view(array.astype("<f4").tobytes())
        accessor = {"bufferView": view, "componentType": 5126, "count": 36}
        return self.append_entry("accessors", {**accessor, "type": f"VEC{array.shape[-1]}"})

    def add_texture(self, pixels):
        content = io.BytesIO()
        Image.fromarray(pixels).save(content, "PNG")
        image = self.append_entry("images", {"bufferView": self.add_view(content.getvalue())})
        return {"index": self.append_entry("textures", {"source": image})}

    def add_box(self, name, low, high, color=WHITE, parent=0, texture=None, material=None, **node):
        properties = {"baseColorFactor": [*(np.array(color) / 255) ** 2.2, 1]}
        if texture:
            properties["baseColorTexture"] = texture
        index = self.append_entry(
            "materials", {"pbrMetallicRoughness": properties, **(material or {})}
        )
        mesh = {"primitives": [{"attributes": dict(self.attributes), "material": index}]}
        node |= {"name": name, "mesh": self.append_entry("meshes", mesh)}
        node["translation"] = (np.add(low, high) / 2).tolist()
        node["scale"] = np.subtract(high, low).astype(float).tolist()
        self.header["nodes"][parent]["children"].append(self.append_entry("nodes", node))

    def add_group(self, name):
        index = self.append_entry("nodes", {"name": name, "children": []})
        self.header["nodes"][0]["children"].append(index)
        return index

    def write_file(self, path, root_matrix=Z_UP_TO_Y_UP, uri=None):
        self.header["nodes"][0]["matrix"] = root_matrix.T.ravel().tolist()
        self.header["buffers"] = [{"byteLength": len(self.binary)}]
        if path.suffix == ".gltf":
            data_uri = (
                "data:application/octet-stream;base64," + base64.b64encode(self.binary).decode()
            )
            self.header["buffers"][0]["uri"] = uri or data_uri
            path.write_text(json.dumps(self.header))
            return path
        text = json.dumps(self.header).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self.binary), b"BIN\0") + self.binary
        path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
        return path


def build_apartment(floor_names=("Floor",), z=0.0, scene=None):
    """Return 8 x 4 m with a bedroom at x < 5 and a kitchen, joined by a closed door."""
    scene = scene or SceneBuilder()
    bounds = (0, 8) if len(floor_names) == 1 else (0, 5, 8)
    for index, name in enumerate(floor_names):
        scene.add_box(name, (bounds[index], 0, z - 0.1), (bounds[index + 1], 4, z))
    walls = scene.add_group("Walls")
    for x0, y0, x1, y1 in [
        (-0.1, -0.1, 8.1, 0), (-0.1, 4, 8.1, 4.1), (-0.1, 0, 0, 4), (8, 0, 8.1, 4),
        (4.95, 0, 5.05, 1.5), (4.95, 2.5, 5.05, 4),
    ]:  # fmt: skip
        scene.add_box("Cube", (x0, y0, z), (x1, y1, z + 2.6), parent=walls)
    scene.add_box("Door.001", (4.98, 1.5, z), (5.02, 2.5, z + 2.1))
    scene.add_box("DoubleBed_03", (0.1, 0.1, z), (2.1, 1.7, z + 0.6), BLUE)
    scene.add_box("Fridge_15", (7.2, 0.1, z), (7.9, 0.8, z + 1.8), RED)
    return scene


def find_instance(house, label):
    (instance,) = [item for item in house.instances if item.label == label]
    return instance


def list_answers(house):
    return {qa_pair.question.text: qa_pair.answer for qa_pair in list_qa_pairs(house)}


@pytest.mark.parametrize(
    ("file_name", "root_matrix", "floor_names"),
    [
        ("home.glb", Z_UP_TO_Y_UP, ("Floor",)),
        ("home.gltf", Z_UP_TO_Y_UP, ("Floor#room|1", "Floor#room|2")),
        ("z_up.glb", np.eye(4), ("Floor",)),
        ("centimetres.glb", Z_UP_TO_Y_UP @ np.diag([100, 100, 100, 1]), ("Cube", "Cube")),
    ],
)
def test_scene_has_rooms_classes_and_colors(tmp_path, file_name, root_matrix, floor_names):
    path = build_apartment(floor_names, z=0.3).write_file(tmp_path / file_name, root_matrix)
    house = load_house(path)
    assert [room.kind for room in house.rooms] == ["bedroom", "kitchen"]
    for room, x_range in zip(house.rooms, [(0, 5), (5, 8)], strict=True):
        polygon = shapely.Polygon(room.outline) & shapely.box(0, 0, 8, 4)
        assert (polygon ^ shapely.box(x_range[0], 0, x_range[1], 4)).area < 1
    bed, refrigerator = find_instance(house, "bed"), find_instance(house, "refrigerator")
    assert bed.box == pytest.approx(np.array([(0.1, 0.1, 0), (2.1, 1.7, 0.6)]), abs=1e-3)
    assert (bed.color, refrigerator.color) == ("blue", "red")
    grid = World(house).floor_grid
    assert grid.get_clearance(5, 2) > 0.4  # the door's leaf is removed
    assert min(grid.get_clearance(3, 3), grid.get_clearance(6.5, 3)) > 0.5


def test_render_keeps_texture_detail_and_orientation(tmp_path):
    scene = build_apartment()
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[:128, :, 0] = 255  # the top half is red
    pixels[:, np.arange(256) % 4 < 2, 1] = 255  # 64 stripes, which 64 texels cannot represent
    scene.add_box(
        "Painting", (4.8, 2.9, 0.5), (4.9, 3.9, 1.5), (255,) * 3, texture=scene.add_texture(pixels)
    )
    house = load_house(scene.write_file(tmp_path / "home.glb"))
    frame = (
        World(house).renderer.render([(3.6, 3.4, 0)], Camera(640, 480, mount_height=1)).get_frame(0)
    )
    mask = frame.instances == house.instances.index(find_instance(house, "picture frame"))
    top_row, bottom_row = np.flatnonzero(mask.any(axis=1))[[20, -20]]
    assert frame.rgb[top_row, mask[top_row], 0].min() > 150
    assert frame.rgb[bottom_row, mask[bottom_row], 0].max() == 0
    is_green = frame.rgb[bottom_row, mask[bottom_row], 1] > 128
    assert np.count_nonzero(np.diff(is_green)) == pytest.approx(127, abs=2)


def test_metadata_groups_vertex_colors_and_reflections(tmp_path):
    scene = build_apartment()
    scene.header["scenes"][0]["extras"] = {"segmentation": {"classes": {"ArmChair": 7}}}
    scene.add_box("Asset 1", (1, 3, 0), (1.8, 3.8, 0.9), extras={"segmentation_class": 7})
    scene.add_box("Asset 2", (3.9, 0.1, 0), (3, 0.6, 1), BLUE, extras={"category": "dresser"})
    table = scene.add_group("Table")
    scene.add_box("Top", (6, 3, 0.7), (7, 3.9, 0.75), parent=table)
    scene.add_box("Frame", (6.4, 3.4, 0), (6.6, 3.6, 0.7), parent=table)
    scene.attributes["COLOR_0"] = scene.add_accessor(np.tile([0.0, 0.4, 0.0], (36, 1)))
    scene.add_box("Vase", (6.4, 3.4, 0.75), (6.6, 3.6, 1.1), parent=table)
    scene.add_box("Dog_Bed_2", (2.5, 3, 0), (3, 3.5, 0.2))
    house = load_house(scene.write_file(tmp_path / "home.glb"))
    labels = sorted(item.label for item in house.instances if item.label in OBJECTS)
    assert labels == ["bed", "chair", "dresser", "refrigerator", "table", "vase"]
    vase = find_instance(house, "vase")
    assert (vase.color, house.instances[vase.support].label) == ("green", "table")
    assert find_instance(house, "void").name == "Dog_Bed_2"
    triangles = find_instance(house, "dresser").mesh.triangles.astype(float)
    assert np.linalg.det(triangles).sum() / 6 == pytest.approx(0.9 * 0.5 * 1, rel=1e-3)


def test_alpha_mask_removes_transparent_surface(tmp_path):
    scene = build_apartment()
    pixels = np.full((64, 64, 4), 255, np.uint8)
    pixels[:32, :, 3] = 0
    texture = scene.add_texture(pixels)
    scene.add_box(
        "Plant", (3, 3, 0), (3.5, 3.5, 1), texture=texture, material={"alphaMode": "MASK"}
    )
    plant = find_instance(load_house(scene.write_file(tmp_path / "home.glb")), "plant")
    front = plant.mesh.triangles[(plant.mesh.triangles[..., 0] < 3.001).all(axis=1)]
    assert trimesh.triangles.area(front).sum() == pytest.approx(0.25, abs=0.03)
    assert front[..., 2].max() == pytest.approx(0.5, abs=0.07)


def test_ambiguous_names_give_no_question_unless_corrected(tmp_path):
    scene = build_apartment()
    scene.add_box("Dresser", (3, 0.1, 0), (4, 0.6, 0.9), (195, 195, 195))  # white or grey
    scene.add_box("Chair", (1, 3, 0), (1.5, 3.5, 0.9), RED)
    scene.add_box("Stool", (6, 3, 0), (6.4, 3.4, 0.6))  # possibly a second chair
    path = scene.write_file(tmp_path / "home.glb")
    house = load_house(path)

    def list_subjects(qa_pairs):
        return {(item.question.kind, item.question.target) for item in qa_pairs}

    assert list_subjects(list_candidate_qa_pairs(house)) - list_subjects(list_qa_pairs(house)) == {
        ("color", "dresser"), ("color_room", "dresser"), ("color", "chair"), ("location", "chair"),
    }  # fmt: skip
    corrections = {
        "objects": {"stool": None},
        "colors": {"Dresser": "grey"},
        "rooms": {"room 2": "office"},
    }
    (tmp_path / "home.labels.json").write_text(json.dumps(corrections))
    corrected = load_house(path)
    assert list_qa_pairs(corrected) == list_candidate_qa_pairs(corrected)
    assert {"grey", "office"} <= set(list_answers(corrected).values())
    assert resolve_houses([str(tmp_path)]) == [str(path)]


def test_generated_houses_have_no_ambiguous_questions():
    house = generate_house(3)
    assert list_qa_pairs(house) == list_candidate_qa_pairs(house) != []


def test_level_selects_storey(tmp_path):
    scene = build_apartment(z=2.8, scene=build_apartment())
    scene.add_box("Piano", (2, 3, 2.8), (3.5, 3.6, 4))
    path = scene.write_file(tmp_path / "home.glb")
    lower, upper = load_house(path), load_house(f"{path}#2")
    assert "piano" not in {item.label for item in lower.instances}
    assert find_instance(lower, "ceiling").box[0, 2] == pytest.approx(2.7, abs=1e-3)
    assert find_instance(upper, "piano").box[:, 2] == pytest.approx([0, 1.2], abs=1e-3)
    assert find_instance(upper, "bed").box[0, 2] == pytest.approx(0, abs=1e-3)
    with pytest.raises(EqaError, match="Choose from: 1, 2"):
        load_house(f"{path}#3")


def test_external_files_are_confined_to_scene_directory(tmp_path):
    directory, scene = tmp_path / "scene", build_apartment()
    directory.mkdir()
    (tmp_path / "outside.bin").write_bytes(scene.binary)
    (directory / "in side.bin").write_bytes(scene.binary)
    (directory / "link.bin").symlink_to(tmp_path / "outside.bin")
    for uri in ("../outside.bin", str(tmp_path / "outside.bin"), "link.bin"):
        with pytest.raises(EqaError, match="outside the scene's directory"):
            load_house(scene.write_file(directory / "home.gltf", uri=uri))
    scene.header |= {"images": [{"uri": "absent.png"}], "textures": [{"source": 0}]}
    scene.add_box("Rug", (2, 2, 0), (3, 3, 0.01), texture={"index": 0})
    house = load_house(scene.write_file(directory / "home.gltf", uri="in%20side.bin"))
    assert "absent.png is missing or unreadable." in house.notes


@pytest.mark.parametrize(
    ("key", "index", "changes", "message"),
    [
        ("accessors", 0, {"count": 10**9}, "the limit is"),
        ("accessors", 0, {"count": 3600}, "not a readable glTF 2 file"),
        ("nodes", 1, {"children": [0]}, "circular reference"),
        ("nodes", 1, {"children": [2]}, "several parents"),
        ("nodes", 1, {"scale": [float("nan")] * 3}, "not finite"),
        ("nodes", 0, {"children": []}, "no visible triangles"),
        ("nodes", 3, {"translation": [500, 0, 1]}, "at most 100 m"),
    ],
)
def test_invalid_scene_is_refused(tmp_path, key, index, changes, message):
    scene = build_apartment()
    scene.header[key][index] |= changes
    with pytest.raises(EqaError, match=message):
        load_house(scene.write_file(tmp_path / "home.glb"))


def test_truncated_compressed_and_oversized_scenes_are_refused(tmp_path, monkeypatch):
    scene, path = build_apartment(), tmp_path / "home.glb"
    path.write_bytes(scene.write_file(path).read_bytes()[:-100])
    with pytest.raises(EqaError, match="truncated"):
        load_house(path)
    monkeypatch.setattr(scene_nodes, "MAX_SCENE_TRIANGLES", 100)
    with pytest.raises(EqaError, match="more than 100 triangles"):
        load_house(scene.write_file(path))
    scene.header["extensionsRequired"] = ["EXT_meshopt_compression"]
    with pytest.raises(EqaError, match="EXT_meshopt_compression is not supported"):
        load_house(scene.write_file(path))


def test_draco_compressed_scene_is_decoded(tmp_path):
    scene = trimesh.load_scene(build_apartment().write_file(tmp_path / "home.glb"))
    (tmp_path / "draco.glb").write_bytes(scene.export(file_type="glb", extension_draco=True))
    bed = find_instance(load_house(tmp_path / "draco.glb"), "bed")
    assert bed.box == pytest.approx(np.array([(0.1, 0.1, 0), (2.1, 1.7, 0.6)]), abs=0.01)
