import json
import math
from pathlib import Path

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.motion import Action, Pose
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.formats import files, models
from eqa_sim_bridge.formats.label_inference import infer_object_class, infer_room_type
from eqa_sim_bridge.houses.sources import load_house
from eqa_sim_bridge.world import World
from homes import (
    BLUE_MTL,
    CUBE_OBJ,
    encode_png,
    make_furniture_xml,
    make_home_xml,
    make_room_xml,
    make_wall_xml,
    write_home,
    write_zip,
)

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "shared/data/sweethome3d"
requires_samples = pytest.mark.skipif(
    not SAMPLE_DIRECTORY.exists(), reason="the sample homes are not available"
)
VASE_ATTRIBUTES = 'name="Vase" x="100" y="50" width="20" depth="20" height="30"'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "home.sh3d"


def find_instance(house, label):
    (instance,) = (instance for instance in house.instances if instance.label == label)
    return instance


def summarize_house(house):
    instances = [(i.label, i.color, i.room, i.mesh.triangles.tobytes()) for i in house.instances]
    return [room.kind for room in house.rooms], instances


def test_read_home_positions_furniture_as_in_plan(path):
    house = load_house(
        write_home(path, make_home_xml(make_furniture_xml(f'{VASE_ATTRIBUTES} elevation="100"')))
    )
    sofa, fridge = find_instance(house, "sofa"), find_instance(house, "refrigerator")
    np.testing.assert_allclose(sofa.box, [(0.2, -0.9, 0), (1.8, -0.1, 1)], atol=1e-3)
    np.testing.assert_allclose(fridge.box, [(7.15, -2.3, 0), (7.85, -1.7, 1.8)], atol=1e-3)
    assert (house.rooms[sofa.room].kind, sofa.color) == ("living room", "blue")
    assert (house.rooms[fridge.room].kind, fridge.color) == ("kitchen", "red")
    assert house.instances[find_instance(house, "vase").support] is sofa


def test_read_home_converts_orientation_and_mirroring(path):
    def find_spike(house, label):
        corners = find_instance(house, label).mesh.triangles.reshape(-1, 3)
        return corners[corners[:, 2].argmax(), :2].tolist()

    house = load_house(write_home(path))
    assert find_spike(house, "sofa") == pytest.approx([0.2, -0.9], abs=1e-3)
    assert find_spike(house, "refrigerator") == pytest.approx([7.15, -1.7], abs=1e-3)
    mirrored = make_home_xml().replace(
        'name="Corner sofa"', 'name="Corner sofa" modelMirrored="true"'
    )
    house = load_house(write_home(path, mirrored))
    assert find_spike(house, "sofa") == pytest.approx([1.8, -0.9], abs=1e-3)


def test_imported_door_is_traversable_and_wall_is_not(path):
    world = World(load_house(write_home(path)))
    for y, passes in ((-3.0, True), (-1.8, False)):
        pose = Pose(3.0, y, 0.0)
        for _ in range(8):
            pose, _ = world.apply_action(pose, Action.FORWARD)
        assert (pose.x > 4) == passes
    depth = world.viewer.render([(3.0, -1.8, 0.0)], Camera()).depth[0]
    assert depth[48, 64] == pytest.approx(0.95, abs=0.01)
    episode = prepare_episode(str(path), "what colour is the fridge", "anywhere")
    assert (episode.truth, episode.start.x < 4, episode.trail[-1].x > 4) == ("red", True, True)


def test_read_home_preserves_arc_direction(path):
    curved = make_wall_xml(0, 0, 800, 0, f'arcExtent="{math.pi}"')
    xml = make_home_xml(rooms=False).replace(make_wall_xml(0, 0, 800, 0), curved)
    walls = [i.box for i in load_house(write_home(path, xml)).instances if i.label == "wall"]
    assert np.max(walls, axis=(0, 1))[1] == pytest.approx(4.05, abs=0.03)


def test_read_home_infers_undrawn_rooms_from_walls_and_furniture(path):
    house = load_house(write_home(path, make_home_xml(rooms=False)))
    assert sorted(room.kind for room in house.rooms) == ["kitchen", "living room"]
    assert sum("by its furniture" in note for note in house.notes) == 2


def test_read_home_loads_only_selected_level(path):
    levels = [
        f'<level id="{name}" name="{name} floor" elevation="{z}" height="250"/>'
        for name, z in (("Ground", 0), ("Top", 262))
    ]
    upstairs = (
        make_room_xml("Study", 5, 395, 'level="Top"'),
        make_furniture_xml(f'{VASE_ATTRIBUTES} level="Top"'),
    )
    write_home(path, make_home_xml(*levels, *upstairs))
    assert "vase" not in {instance.label for instance in load_house(path).instances}
    top = load_house(f"{path}#top FLOOR")
    assert ([room.kind for room in top.rooms], find_instance(top, "vase").box[0, 2]) == (
        ["office"],
        0,
    )
    with pytest.raises(EqaError, match="Ground floor, Top floor"):
        load_house(f"{path}#cellar")


def test_texture_determines_color_and_missing_texture_is_reported(path):
    textured = {"1/model.mtl": BLUE_MTL + "map_Kd C:\\Users\\me\\Cloth.PNG\n"}
    house = load_house(
        write_home(path, files=textured | {"1/cloth.png": encode_png((40, 160, 40))})
    )
    assert find_instance(house, "sofa").color == "green"
    house = load_house(write_home(path, files=textured))
    assert find_instance(house, "sofa").color == "blue"
    assert any("Cloth.PNG is missing" in note for note in house.notes)


def test_model_without_mtl_uses_default_materials(path):
    obj_without_mtl = CUBE_OBJ.replace("mtllib model.mtl\n", "").replace(
        "usemtl body", "usemtl red"
    )
    assert (
        find_instance(
            load_house(write_home(path, files={"1/model.obj": obj_without_mtl})), "sofa"
        ).color
        == "red"
    )


@pytest.mark.parametrize(
    "model", [None, "not a model", CUBE_OBJ + "f 1 2 99\n", CUBE_OBJ + "v 1e30 0 0"]
)
def test_invalid_model_falls_back_to_bounding_box(path, model):
    house = load_house(write_home(path, files={"1/model.obj": model}))
    np.testing.assert_allclose(
        np.ptp(find_instance(house, "sofa").box, axis=0), (1.6, 0.8, 1), atol=1e-3
    )
    assert any("'Corner sofa' is replaced by its bounding box" in note for note in house.notes)


def test_corrections_override_inferred_labels(path):
    write_home(path, make_home_xml(make_furniture_xml(VASE_ATTRIBUTES.replace("Vase", "Théière"))))
    assert find_instance(load_house(path), "void").name == "Théière"
    labels = {
        "objects": {"THÉIÈRE": "Kettle", "Fridge -2-": None},
        "colors": {"corner sofa": "Gray"},
        "rooms": {"Kitchen": "dining room"},
    }
    path.with_name("home.labels.json").write_text(json.dumps(labels), encoding="utf-8-sig")
    house = load_house(path)
    assert (find_instance(house, "kettle").name, find_instance(house, "void").name) == (
        "Théière",
        "Fridge -2-",
    )
    assert find_instance(house, "sofa").color == "grey"
    assert {room.kind for room in house.rooms} == {"living room", "dining room"}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"objects": {"Corner sfa": "bed"}}, "Did you mean 'Corner sofa'"),
        ({"colors": {"Corner sofa": "octarine"}}, "Choose from"),
        ({"object": {}}, "unknown field"),
        ({"version": 2}, "version"),
    ],
)
def test_invalid_corrections_are_rejected(path, labels, message):
    path.with_name("home.labels.json").write_text(json.dumps(labels))
    with pytest.raises(EqaError, match=message):
        load_house(write_home(path))


def test_read_home_ignores_case_bom_and_line_endings(path, tmp_path):
    def encode_windows_text(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()

    other = tmp_path / "Mes documents" / "Château #2.SH3D"
    other.parent.mkdir()
    xml = make_home_xml().replace("Kitchen", " KITCHEN ").replace("Corner sofa", "CORNER SOFÁ")
    texts = {"home.XML": xml, "1/Model.OBJ": CUBE_OBJ, "1/MODEL.mtl": BLUE_MTL}
    write_zip(other, {name: encode_windows_text(text) for name, text in texts.items()})
    assert summarize_house(load_house(other)) == summarize_house(load_house(write_home(path)))


def test_model_cache_is_reused_and_rebuilt_when_corrupt(path, cache_directory, monkeypatch):
    first = summarize_house(load_house(write_home(path)))
    with monkeypatch.context() as patch:
        patch.setattr(models, "read_obj", None)
        assert summarize_house(load_house(path)) == first
    for file in cache_directory.rglob("*.safetensors"):
        file.write_bytes(file.read_bytes()[:50])
    assert summarize_house(load_house(path)) == first


ENTITY_XML = '<!DOCTYPE home [<!ENTITY a SYSTEM "secret.txt">]><home name="&a;"/>'


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "truncated"),
        (lambda path: path.write_bytes(encode_png("red")), "not a ZIP archive"),
        (lambda path: path.unlink(), "no file"),
        (lambda path: write_zip(path, {"notes.txt": "hello"}), "not a Sweet Home 3D home"),
        (lambda path: write_zip(path, {"Home": b"\xac\xed"}), "save it again"),
        (lambda path: write_home(path, ENTITY_XML), "XML entity"),
        (lambda path: write_home(path, make_home_xml()[:-30]), "not valid XML"),
        (lambda path: write_home(path, "<home/>"), "no rooms"),
        (
            lambda path: write_home(path, make_home_xml(make_wall_xml("NaN", 0, 1, 1))),
            "xStart='NaN'",
        ),
        (lambda path: write_home(path, make_home_xml(make_wall_xml(0, 0, 90_000, 0))), "m across"),
        (
            lambda path: write_home(path, make_home_xml(*[make_wall_xml(0, 0, 9, 0)] * 5001)),
            "at most 5000",
        ),
    ],
)
def test_read_home_rejects_invalid_files(path, corrupt, message):
    corrupt(write_home(path))
    with pytest.raises(EqaError, match=message):
        load_house(path)


def test_archive_over_expansion_limit_is_rejected(path, monkeypatch):
    monkeypatch.setattr(files, "MAX_EXPANDED_MEGABYTES", 2)
    with pytest.raises(EqaError, match="expands to 3 MB"):
        load_house(write_home(path, files={"padding": bytes(3_000_000)}))


def test_texture_path_cannot_escape_archive(path):
    outside = path.with_name("outside.png")
    outside.write_bytes(encode_png("green"))
    for name in ("../../outside.png", outside):
        house = load_house(write_home(path, files={"1/model.mtl": f"{BLUE_MTL}map_Kd {name}\n"}))
        assert (find_instance(house, "sofa").color, len(house.textures)) == ("blue", 0)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("Bedside table cherry", "table"),
        ("Table tennis bat", None),
        ("Bed 140x190", "bed"),
        ("Pendant lamp", None),
        ("Cabinet with basin", "sink"),
        ("Desk with drawers", "desk"),
        ("officeChair", "chair"),
    ],
)
def test_infer_object_class_uses_head_noun(name, label):
    assert infer_object_class(name, 0.8) == label


def test_cabinets_and_stools_are_classified_by_height_and_elevation(path):
    cases = {  # name: height and elevation in centimetres, and the class
        "Upper cabinet": (60, 0, "kitchen cabinet"),
        "Glass door cabinet": (60, 160, "kitchen cabinet"),
        "Cupboard oak": (190, 0, "wardrobe cabinet"),
        "Bathroom wall cabinet": (60, 140, "void"),
        "Bar stool": (85, 0, "chair"),
        "Stool -2-": (40, 0, "ottoman"),
    }
    furniture = "".join(
        make_furniture_xml(
            f'name="{name}" x="{50 + 40 * index}" y="250" width="30" depth="30" '
            f'height="{height}" elevation="{elevation}"'
        )
        for index, (name, (height, elevation, _)) in enumerate(cases.items())
    )
    instances = load_house(write_home(path, make_home_xml(furniture))).instances
    labels = {instance.name: instance.label for instance in instances if instance.name in cases}
    assert labels == {name: label for name, (_, _, label) in cases.items()}


def test_infer_room_type_returns_none_for_ambiguous_names():
    names = "Bedroom #2", "Kids room", "Kitchen / living room", "Loft"
    assert [infer_room_type(name) for name in names] == ["bedroom", "bedroom", None, None]


@requires_samples
@pytest.mark.filterwarnings("error")
def test_sample_home_loads_on_every_level():
    home = SAMPLE_DIRECTORY / "example6.sh3d"
    levels = "Basement", "Ground floor", "False ceiling", "1st floor", "Attic", "Roof"
    kinds = {room.kind for level in levels for room in load_house(f"{home}#{level}").rooms}
    assert kinds >= {"bathroom", "bedroom", "garage", "kitchen", "living room", "office"}
    labels = {instance.name: instance.label for instance in load_house(home).instances}
    assert labels["Upper cabinet"] == labels["Glass door cabinet"] == "kitchen cabinet"
    assert labels["Bar stool"] == "chair"
    assert prepare_episode(str(home), "where is the microwave?", "anywhere").truth == "kitchen"
    with pytest.raises(EqaError, match="save it again"):
        load_house(SAMPLE_DIRECTORY / "no_xml.sh3d")
