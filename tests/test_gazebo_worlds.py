"""Gazebo worlds as houses. The fixtures are written from the SDF and COLLADA specifications."""

import numpy as np
import pytest
import shapely
import trimesh
from PIL import Image

from eqa_core import EqaError
from eqa_sim_bridge.formats.sdf_resources import MODEL_PATH_VARIABLES
from eqa_sim_bridge.houses.sources import load_house
from eqa_sim_bridge.question_generation import list_qa_pairs
from eqa_sim_bridge.world import World

BLUE_MATERIAL = "<material><diffuse>0.15 0.3 0.8 1</diffuse></material>"
CUBE = trimesh.creation.box()
COLLADA_CUBE = f"""<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.01" name="centimetre"/><up_axis>Z_UP</up_axis></asset>
<library_images><image id="image"><init_from>C:\\art\\fabric.png</init_from></image>
</library_images>
<library_effects><effect id="effect"><profile_COMMON>
<newparam sid="surface"><surface type="2D"><init_from>image</init_from></surface></newparam>
<newparam sid="sampler"><sampler2D><source>surface</source></sampler2D></newparam>
<technique sid="common"><lambert><diffuse><texture texture="sampler" texcoord="uv"/></diffuse>
</lambert></technique></profile_COMMON></effect></library_effects>
<library_materials><material id="fabric"><instance_effect url="#effect"/></material>
</library_materials>
<library_geometries><geometry id="cube"><mesh><source id="points">
<float_array id="array" count="24">{" ".join(map(str, 100 * CUBE.vertices.ravel()))}</float_array>
<technique_common><accessor source="#array" count="8" stride="3"><param name="X" type="float"/>
<param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common></source>
<vertices id="vertices"><input semantic="POSITION" source="#points"/></vertices>
<triangles count="12" material="slot"><input semantic="VERTEX" source="#vertices" offset="0"/>
<p>{" ".join(map(str, CUBE.faces.ravel()))}</p></triangles></mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="scene"><node id="body"><translate>0 0 50</translate>
<instance_geometry url="#cube"><bind_material><technique_common>
<instance_material symbol="slot" target="#fabric"/></technique_common></bind_material>
</instance_geometry></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#scene"/></scene></COLLADA>"""


@pytest.fixture(autouse=True)
def clear_model_path(monkeypatch):
    for variable in MODEL_PATH_VARIABLES:
        monkeypatch.delenv(variable, raising=False)


def format_link(name, geometry, pose="", material=""):
    visual = f'<visual name="visual"><geometry>{geometry}</geometry>{material}</visual>'
    return f'<link name="{name}">{pose}{visual}</link>'


def format_model(name, geometry, position="0 0 0", material=""):
    link = format_link("link", geometry, material=material)
    return f'<model name="{name}"><pose>{position} 0 0 0</pose>{link}</model>'


def format_box(size):
    return f"<box><size>{size}</size></box>"


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_world(directory, content, gap=None):
    """Write walls around 10 x 4 m. The partition at x = 6 has an opening `gap` metres wide."""
    walls = [(5, 0, 10, 0), (5, 4, 10, 0), (0, 2, 4, 90), (10, 2, 4, 90)]
    if gap:
        walls += [(6, y, 2 - gap / 2, 90) for y in (1 - gap / 4, 3 + gap / 4)]
    links = "".join(
        format_link(
            f"Wall_{index}",
            format_box(f"{length} 0.15 2.5"),
            f'<pose degrees="true">{x} {y} 1.25 0 0 {yaw}</pose>',
        )
        for index, (x, y, length, yaw) in enumerate(walls)
    )
    return write_file(
        directory / "worlds" / "home.world",
        f"""<?xml version="1.0"?><sdf version="1.9"><world name="default"><!-- a -- b -->
        <include><uri>model://sun</uri></include><include><uri>model://ground_plane</uri></include>
        <model name="building">{links}</model>{content}</world></sdf>""",
    )


def find_instance(house, label):
    (instance,) = [item for item in house.instances if item.label == label]
    return instance


def test_included_collada_model_and_rooms_from_walls(tmp_path):
    model = tmp_path / "models" / "shop_SofaB_01"
    write_file(model / "meshes" / "visual.DAE", COLLADA_CUBE)
    (model / "materials" / "textures").mkdir(parents=True)
    Image.new("RGB", (8, 8), (55, 150, 50)).save(model / "materials" / "textures" / "fabric.png")
    write_file(
        model / "model.config",
        '<model><sdf version="1.10">new.sdf</sdf><sdf version="1.4">old.sdf</sdf></model>',
    )
    mesh = "<mesh><uri>model://shop_SofaB_01/meshes/visual.DAE</uri><scale>2 1 0.8</scale></mesh>"
    write_file(model / "new.sdf", f"<sdf>{format_model('item', mesh, '9 9 9')}</sdf>")
    content = f"""<include><uri>model://shop_SofaB_01</uri>
        <pose>1 2 0 0 0 {np.pi / 2}</pose></include>
        <include><uri>model://absent</uri></include>"""
    content += format_model("toilet", format_box("0.6 0.4 0.8"), "9.5 3 0.4", BLUE_MATERIAL)
    house = load_house(write_world(tmp_path, content, gap=1))
    sofa = find_instance(house, "sofa")
    assert sofa.box == pytest.approx(np.array([(0.5, 1, 0), (1.5, 3, 0.8)]), abs=1e-4)
    assert (sofa.color, find_instance(house, "toilet").color) == ("green", "blue")
    assert [room.kind for room in house.rooms] == ["living room", "bathroom"]
    assert house.notes[0].startswith("Models not found: model://absent. ")
    world = World(house)
    assert world.get_room_indices(np.array([(5.5, 2), (6.5, 2), (11, 2)])).tolist() == [0, 1, -1]
    assert world.floor_grid.get_clearance(6, 2) == pytest.approx(0.5, abs=0.05)
    assert np.isfinite(world.renderer.render([(3, 2, 0)], world.camera).depth).all()


@pytest.mark.parametrize(("gap", "expected_areas"), [(2, [24, 16]), (3.5, [40])])
def test_wide_opening_separates_only_wider_spaces(tmp_path, gap, expected_areas):
    house = load_house(write_world(tmp_path, "", gap))
    interior = shapely.box(0, 0, 10, 4)
    areas = [(shapely.Polygon(room.outline) & interior).area for room in house.rooms]
    assert areas == pytest.approx(expected_areas, abs=1)


def test_nested_and_relative_poses_and_saved_state(tmp_path):
    link = format_link(
        "link", format_box("0.2 0.4 1"), '<pose relative_to="offset">1 0 0 0 0 0</pose>'
    )
    content = f"""<frame name="corner"><pose>2 1 0 0 0 0</pose></frame>
        <model name="group">
          <pose relative_to="corner" rotation_format="quat_xyzw">1 0 0 0 0 0.707107 0.707107</pose>
          <model name="dresser"><pose>0.5 0 0 0 0 0</pose>
            <frame name="offset"><pose>0 -1 0.5 0 0 0</pose></frame>{link}
          </model>
        </model>
        {format_model("piano", format_box("1 1 1"), "1 1 0.5")}
        <state><model name="piano"><pose>8 3 0.5 0 0 0</pose></model></state>"""
    house = load_house(write_world(tmp_path, content))
    # (1.5, -1) in the group's frame, which is at (3, 1) and rotated by 90 degrees.
    expected = np.array([(3.8, 2.4, 0), (4.2, 2.6, 1)])
    assert find_instance(house, "dresser").box == pytest.approx(expected, abs=1e-4)
    assert find_instance(house, "piano").box.mean(axis=0) == pytest.approx([8, 3, 0.5])


@pytest.mark.parametrize(
    ("geometry", "size", "volume"),
    [
        ("<cylinder><radius>0.2</radius><length>1</length></cylinder>", (0.4, 0.4, 1), 0.1257),
        ("<cone><radius>0.2</radius><length>1</length></cone>", (0.4, 0.4, 1), 0.0419),
        ("<capsule><radius>0.2</radius><length>0.6</length></capsule>", (0.4, 0.4, 1), 0.1089),
        ("<sphere><radius>0.5</radius></sphere>", (1, 1, 1), 0.5236),
        ("<ellipsoid><radii>0.1 0.2 0.5</radii></ellipsoid>", (0.2, 0.4, 1), 0.0419),
        (
            "<polyline><point>0 0</point><point>1 0</point><point>0 1</point></polyline>",
            (1, 1, 1),
            0.5,
        ),
    ],
)
def test_primitive_has_analytic_size_and_volume(tmp_path, geometry, size, volume):
    house = load_house(write_world(tmp_path, format_model("vase", geometry, "2 2 0.5")))
    vase = find_instance(house, "vase")
    assert np.ptp(vase.box, axis=0) == pytest.approx(size, abs=0.02)
    assert np.linalg.det(vase.mesh.triangles.astype(float)).sum() / 6 == pytest.approx(volume, 0.08)


@pytest.mark.parametrize("file_type", ["obj", "stl", "glb"])
def test_mesh_on_model_path_with_material_script(tmp_path, monkeypatch, file_type):
    model = tmp_path / "share" / "Office Desk"
    write_file(
        model / "scripts" / "desk.material",
        "material Other\n{ diffuse 0 0 1 }\nmaterial Desk/Top\n{ pass { diffuse 0.85 0.1 0.1 1 } }",
    )
    CUBE.export(model / f"cube.{file_type}")
    script = "<material><script><uri>scripts</uri><name>Desk/Top</name></script></material>"
    mesh = f"<mesh><uri>cube.{file_type}</uri></mesh>"
    write_file(model / "model.sdf", f"<sdf>{format_model('item', mesh, '2 2 0.5', script)}</sdf>")
    monkeypatch.setenv("GZ_SIM_RESOURCE_PATH", str(tmp_path / "share"))
    include = "<include><uri>https://fuel.invalid/1.0/Owner/models/Office%20Desk/2</uri></include>"
    desk = find_instance(load_house(write_world(tmp_path, include)), "desk")
    assert desk.color == "red"
    assert desk.box == pytest.approx(np.array([(1.5, 1.5, 0), (2.5, 2.5, 1)]))


def test_open_plan_is_divided_and_boundary_objects_have_no_room_question(tmp_path):
    positions = {"sofa": "1 1", "refrigerator": "9 1", "microwave": "9 3", "plant": "4.8 3"}
    content = "".join(
        format_model(name, format_box("0.8 0.8 0.8"), f"{position} 0.4")
        for name, position in positions.items()
    )
    locations = {
        qa_pair.question.target: qa_pair.answer
        for qa_pair in list_qa_pairs(load_house(write_world(tmp_path, content)))
        if qa_pair.question.kind == "location"
    }
    assert locations == {"sofa": "living room", "refrigerator": "kitchen", "microwave": "kitchen"}


def test_mesh_outside_model_path_is_not_read(tmp_path):
    CUBE.export(tmp_path / "outside.stl")
    uris = ["../outside.stl", f"file://{tmp_path}/outside.stl", "model://../outside.stl"]
    content = "".join(format_model("desk", f"<mesh><uri>{uri}</uri></mesh>") for uri in uris)
    house = load_house(write_world(tmp_path, content))
    assert "desk" not in {instance.label for instance in house.instances}
    assert list(house.notes[:3]) == [f"{uri} is missing or unreadable." for uri in uris]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<model>", "not valid XML"),
        (format_model("desk", format_box("1 1")), "<size> is '1 1'; expected 3 finite numbers"),
        (format_model("desk", format_box("1 1 1"), "nan 0 0"), "expected 6 finite numbers"),
        ('<model name="a"><pose relative_to="a"/></model>', "in terms of itself"),
        ('<model name="a"><pose relative_to="b"/></model>', "'b', which does not exist"),
        ("<include><uri>loop.sdf</uri></include>", "circular reference"),
        (format_model("desk", "<mesh><uri>broken.dae</uri></mesh>"), "not a readable COLLADA"),
        (format_model("desk", "<mesh><uri>loop.sdf</uri></mesh>"), "not a COLLADA, OBJ, STL"),
    ],
)
def test_invalid_world_is_refused(tmp_path, content, message):
    write_file(
        tmp_path / "worlds" / "loop.sdf",
        "<sdf><model><include><uri>loop.sdf</uri></include></model></sdf>",
    )
    write_file(tmp_path / "worlds" / "broken.dae", COLLADA_CUBE[:900])
    with pytest.raises(EqaError, match=message):
        load_house(write_world(tmp_path, content))


def test_world_without_its_models_names_the_variable(tmp_path):
    text = "<sdf><world><include><uri>model://house</uri></include></world></sdf>"
    with pytest.raises(EqaError, match=r"model://house is not found.*GZ_SIM_RESOURCE_PATH"):
        load_house(write_file(tmp_path / "home.sdf", text))
