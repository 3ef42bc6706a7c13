import json
import math
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import shapely
from scipy import ndimage
from shapely import affinity

from eqa_core.errors import EqaError
from eqa_core.motion import BODY_HEIGHT_METRES, BODY_RADIUS_METRES
from eqa_sim_bridge.furniture.catalog import CATALOG
from eqa_sim_bridge.houses.model import Mesh
from eqa_sim_bridge.houses.procthor import read_procthor
from eqa_sim_bridge.houses.sources import generate_house, load_blueprint, load_house

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "../shared/data/procthor"
SAMPLE_NAMES = ["one_room", "four_rooms_a", "four_rooms_b", "six_rooms"]


def make_vector(x, y, z):
    return {"x": x, "y": y, "z": z}


def make_object(asset, x, y, z, yaw_degrees=0, children=()):
    position, rotation = make_vector(x, y, z), make_vector(0, yaw_degrees, 0)
    return {"assetId": asset, "position": position, "rotation": rotation, "children": [*children]}


def make_opening(name, wall0, wall1, low, high, bottom, top):
    corners = [make_vector(low, bottom, 0), make_vector(high, top, 0)]
    return {"id": name, "wall0": wall0, "wall1": wall1, "holePolygon": corners}


def make_apartment():
    """Return a bedroom, living room and kitchen in a row along +x, with clockwise outlines."""
    rooms, walls = [], []
    for name, x in (("Bedroom", 0), ("LivingRoom", 4), ("Kitchen", 8)):
        corners = [(x, 0), (x, 5), (x + 4, 5), (x + 4, 0)]
        outline = [make_vector(x, 0, z) for x, z in corners]
        rooms.append({"id": name, "roomType": name, "floorPolygon": outline})
        for side, a, b in zip("WNES", corners, corners[1:] + corners[:1], strict=True):
            polygon = [make_vector(x, y, z) for y in (0, 2.8) for x, z in (a, b)]
            wall = {"id": f"{name} {side}", "roomId": name, "polygon": polygon}
            walls.append(wall | {"empty": a[0] == b[0] == 8})
    walls.append({**walls[1], "id": "outside", "roomId": "exterior"})
    on_dresser = [make_object("Mug_1", 0.3, 0.2, 1), make_object("Pen_2", 0.3, 1, 1.2)]
    return {
        "rooms": rooms,
        "walls": walls,
        "doors": [
            make_opening("inner", "Bedroom E", "LivingRoom W", 0.5, 1.5, 0, 2.1),
            make_opening("front", "LivingRoom S", None, 1, 2, 0, 2.1),
        ],
        "windows": [make_opening("window", "Bedroom N", "outside", 0.5, 1.5, 1, 2)],
        "objects": [
            make_object("Dresser_1_1", 0.265, 0.45, 1, 90, on_dresser),
            make_object(
                "RoboTHOR_bed_tarva", 1.5, 0.45, 3.95, 180, [make_object("Laptop_1", 1.5, 0.7, 4)]
            ),
            make_object("Wall_Decor_Photo_1", 2.5, 1.6, 0.02),
            make_object("Television_3", 4.1, 1.7, 1.5, 90),
            make_object("Toilet_Paper_Hanger_1", 6, 0.5, 2),
            make_object(
                "Countertop_L_8x6", 10.75, 0.47, 0.94, 0, [make_object("Kettle_1", 11.7, 1, 1.5)]
            ),
        ],
    }


def make_cluttered_apartment():
    """Return the apartment with large objects that intersect its doorways and walls."""
    rng = np.random.default_rng(0)
    house = make_apartment()
    for _ in range(80):
        asset = rng.choice(["Sofa_1", "Bed_1", "Desk_1", "Countertop_C_8x8", "Wall_Decor_1"])
        x, y, z = rng.uniform((-0.5, 0, -0.5), (12.5, 2, 5.5))
        yaw_degrees = float(rng.choice([0, 90, 180, 270, 33]))
        house["objects"].append(
            make_object(str(asset), x, y, z, yaw_degrees, [make_object("Vase_1", x, 1, z)] * 3)
        )
    return house


@pytest.fixture
def write_house(tmp_path):
    def write(content):
        path = tmp_path / "apartment.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write


@pytest.fixture(params=["apartment", "cluttered", *SAMPLE_NAMES])
def path(request, write_house):
    if request.param not in SAMPLE_NAMES:
        return write_house(
            {"apartment": make_apartment, "cluttered": make_cluttered_apartment}[request.param]()
        )
    if not SAMPLE_DIRECTORY.is_dir():
        pytest.skip("the real ProcTHOR files are absent")
    return SAMPLE_DIRECTORY / f"{request.param}.json"


def compute_footprint(placement):
    depth, width, _ = placement.size
    box = shapely.box(-depth / 2, -width / 2, depth / 2, width / 2)
    rotated = affinity.rotate(box, placement.yaw, use_radians=True)
    return affinity.translate(rotated, *placement.position[:2])


def test_read_procthor_preserves_room_and_opening_geometry(write_house):
    plan, _ = read_procthor(write_house(make_apartment()))
    assert [room.kind for room in plan.rooms] == ["bedroom", "living room", "kitchen"]
    assert all(shapely.LinearRing(room.outline).is_ccw for room in plan.rooms)
    assert plan.wall_height == 2.8
    assert {o.kind: (o.start, o.end, o.bottom, o.top, o.rooms) for o in plan.openings} == {
        "doorway": ((4, 4.5), (4, 3.5), 0, 2.1, (0, 1)),
        "door": ((7, 0), (6, 0), 0, 2.1, (1,)),
        "window": ((0.5, 5), (1.5, 5), 1, 2, (0,)),
        "arch": ((8, 0), (8, 5), 0, 2.8, (1, 2)),
    }


def test_read_procthor_preserves_handedness(write_house):
    # In Unity, +x is on the right of something that faces +z, as the picture does.
    _, placements = read_procthor(write_house(make_apartment()))
    by_label = {placement.label: placement for placement in placements}
    picture, stand = by_label["picture frame"], by_label["tv stand"]
    x, y, _ = np.subtract(stand.position, picture.position)
    assert x * math.cos(picture.yaw) + y * math.sin(picture.yaw) > 0, "ahead"
    assert y * math.cos(picture.yaw) - x * math.sin(picture.yaw) < 0, "on the right"


def test_read_procthor_assigns_classes_sizes_and_supports(write_house):
    _, placements = read_procthor(write_house(make_apartment()))
    supports = {p.label: p.support is not None and placements[p.support].label for p in placements}
    assert supports == {
        **dict.fromkeys(["dresser", "bed", "picture frame", "tv stand", "kitchen cabinet"], False),
        "cup": "dresser",
        "television": "tv stand",
        "kettle": "kitchen cabinet",
    }
    dresser = next(p for p in placements if p.label == "dresser")
    assert (dresser.size[0], dresser.size[2], dresser.yaw) == pytest.approx((0.48, 0.9, 0))
    assert compute_footprint(dresser).bounds[0] == pytest.approx(0.07, abs=0.01)


def test_l_shaped_countertop_becomes_cabinets_of_one_color(write_house):
    _, placements = read_procthor(write_house(make_apartment()))
    cabinets = [p for p in placements if p.label == "kitchen cabinet"]
    counter = shapely.union_all([compute_footprint(p).buffer(1e-6) for p in cabinets])
    assert counter.geom_type == "Polygon" and len({p.color for p in cabinets}) == 1
    assert counter.area == pytest.approx((8 * 2 + 4 * 2) * 0.3048**2, 1e-3)
    assert shapely.contains_xy(counter, [9.7, 11.7, 9.7], [0.4, 1.7, 1.7]).tolist() == [1, 1, 0]


def test_imported_objects_are_supported_and_collision_free(path):
    plan, placements = read_procthor(path)
    for placement in placements:
        room, shape = (
            shapely.Polygon(plan.rooms[placement.room].outline),
            compute_footprint(placement),
        )
        bottom = placement.position[2]
        assert room.contains(shape) and room.exterior.distance(shape) > 0.058
        assert bottom + placement.size[2] <= plan.wall_height
        if placement.support is not None:
            support = placements[placement.support]
            assert CATALOG[support.label].has_top and bottom == pytest.approx(support.size[2])
            assert compute_footprint(support).buffer(0.002).contains(shape)
        elif CATALOG[placement.label].mount == "wall":
            assert room.exterior.distance(shape) < 0.065
        else:
            assert bottom == 0 and CATALOG[placement.label].mount == "floor"
    prisms = [(compute_footprint(p), p.position[2], p.position[2] + p.size[2]) for p in placements]
    for (a, a_low, a_high), (b, b_low, b_high) in combinations(prisms, 2):
        if min(a_high, b_high) - max(a_low, b_low) > 0.002:
            assert a.intersection(b).area < 0.003


def test_every_imported_room_is_reachable(path):
    house = load_house(path)
    plan, _ = read_procthor(path)
    triangles = Mesh.concatenate([instance.mesh for instance in house.instances]).triangles
    heights = triangles[..., 2]
    obstacle_triangles = triangles[
        (heights.max(axis=1) > 0.03) & (heights.min(axis=1) < BODY_HEIGHT_METRES)
    ]
    obstacles = shapely.STRtree(
        shapely.convex_hull(shapely.multipoints(obstacle_triangles[..., :2]))
    )
    rooms = [shapely.Polygon(room.outline) for room in plan.rooms]
    floor = shapely.union_all(rooms)
    x0, y0, x1, y1 = floor.bounds
    x, y = np.mgrid[x0:x1:0.1, y0:y1:0.1]
    free = shapely.contains_xy(floor, x, y)
    # The margin covers the segment between two adjacent grid points.
    near = obstacles.query_nearest(
        shapely.points(x, y).ravel(), BODY_RADIUS_METRES + 0.01, all_matches=False
    )
    free.flat[near[0]] = False
    components, _ = ndimage.label(free)
    reached = components == np.bincount(components[free]).argmax()
    for room in rooms:
        assert shapely.contains_xy(room, x[reached], y[reached]).sum() * 0.1**2 > 0.5


def test_load_house_appends_furniture_to_imported_objects(write_house):
    path = write_house(make_apartment())
    _, placements = read_procthor(path)
    house = load_house(str(path))
    objects = [(i.label, i.color) for i in house.instances if i.color]
    assert house.name == "apartment" and len(objects) > len(placements)
    assert objects[: len(placements)] == [(p.label, p.color) for p in placements]


def test_load_house_depends_only_on_parsed_content(write_house):
    def load_mesh_bytes(content):
        mesh = Mesh.concatenate(
            [instance.mesh for instance in load_house(write_house(content)).instances]
        )
        return mesh.triangles.tobytes(), mesh.colors.tobytes()

    text = json.dumps(make_apartment() | {"metadata": {}}, indent=2, sort_keys=True).replace(
        "\n", "\r\n"
    )
    text = text.replace('"y": 0,', '"y": 0.0,')
    assert (
        load_mesh_bytes(text.encode("utf-8-sig"))
        == load_mesh_bytes(text.encode("utf-16"))
        == load_mesh_bytes(make_apartment())
    )
    assert load_mesh_bytes(
        make_modified_apartment(["objects", 0, "position", "z"], 1.01)
    ) != load_mesh_bytes(make_apartment())


def test_load_house_accepts_single_room_without_openings(write_house):
    house = make_apartment()
    house.update(rooms=house["rooms"][:1], doors=[], windows=[])
    assert [room.kind for room in load_house(write_house(house)).rooms] == ["bedroom"]


def make_modified_apartment(keys, value):
    house = parent = make_apartment()
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    return house


def make_apartment_with_kitchen(*corners):
    return make_modified_apartment(
        ["rooms", 2, "floorPolygon"], [make_vector(x, 0, z) for x, z in corners]
    )


def make_nested_object(depth):
    return make_object("Box_1", 1, 1, 1, children=[make_nested_object(depth - 1)] if depth else [])


INVALID_FILES = {
    "is empty": b" \n",
    "not valid JSON .Unterminated": json.dumps(make_apartment()).encode()[:5],
    "not valid JSON .'utf-8'": b"\x1f\x8b\x08\x08\xff\xfe\xfd",
    "nested too deeply": b"[" * 100_000,
    "8 levels": make_modified_apartment(["objects"], [make_nested_object(20)]),
    "got `array`": [make_apartment()],
    "missing required field `rooms`": {"questions": []},
    r"got `str`.*objects\[0\].position.x": make_modified_apartment(
        ["objects", 0, "position", "x"], "1"
    ),
    r"objects\[1\].rotation.y": make_modified_apartment(["objects", 1, "rotation", "y"], math.nan),
    "length >= 1": make_modified_apartment(["rooms"], []),
    "length <= 100": make_modified_apartment(["rooms"], make_apartment()["rooms"] * 34),
    "5001 objects": make_modified_apartment(["objects"], [make_nested_object(2)] * 1667),
    "'Bedroom' has 201 objects": make_modified_apartment(
        ["objects"], [make_nested_object(0)] * 201
    ),
    "'Attic'.*LivingRoom": make_modified_apartment(["rooms", 0, "roomType"], "Attic"),
    "Two rooms": make_modified_apartment(["rooms", 0, "id"], "Kitchen"),
    "crosses itself": make_apartment_with_kitchen((8, 0), (12, 5), (8, 5), (12, 0)),
    "no area": make_apartment_with_kitchen((8, 0), (8, 0), (8, 0)),
    "120.0 m across": make_apartment_with_kitchen((8, 0), (8, 5), (120, 5), (120, 0)),
    "overlap": make_apartment_with_kitchen((7, 0), (7, 5), (12, 5), (12, 0)),
    "no space for its walls": make_apartment_with_kitchen((8, 0), (8, 5), (60, 0)),
    "too narrow": make_apartment_with_kitchen((8, 0), (8, 5), (8.4, 5), (8.4, 0)),
    "280 m high": make_modified_apartment(["walls", 0, "polygon", 2, "y"], 280),
    "unknown wall 'nowhere'": make_modified_apartment(["doors", 0, "wall0"], "nowhere"),
    "'inner' is not on the outline": make_modified_apartment(["doors", 0, "wall1"], "Kitchen E"),
    "'LivingRoom' cannot be reached": make_modified_apartment(["doors"], []),
    "large enough": make_modified_apartment(["doors", 0, "holePolygon", 1, "x"], 0.8),
}


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_invalid_file_error_names_file_and_cause(write_house, cause):
    with pytest.raises(EqaError, match=f"apartment.json.*{cause}"):
        load_house(write_house(INVALID_FILES[cause]))


@pytest.mark.parametrize("name", ["home.fbx", "home.obj", "home.json.gz", "home"])
def test_unknown_house_format_lists_known_formats(eqa, tmp_path, name):
    (path := tmp_path / name).write_bytes(b"\x1f\x8b another format")
    status, _, stderr = eqa("house", path)
    assert status == 2
    assert all(suffix in stderr for suffix in (".json", ".sh3d", ".glb", ".world", "SUNCG"))


def test_procthor_file_is_read_under_another_suffix(tmp_path):
    (path := tmp_path / "apartment.txt").write_text(json.dumps(make_apartment()), "utf-8-sig")
    assert len(load_house(path).rooms) == len(make_apartment()["rooms"])


def test_load_house_rejects_invalid_paths(tmp_path, write_house):
    for source, cause in [
        (tmp_path / "absent.json", "no such file"),
        (tmp_path, "directory"),
        (write_house(b" " * 20_000_001), "20 MB"),
        ("1.5", "integer seed"),
        ("x" * 5000, "Cannot load"),
    ]:
        with pytest.raises(EqaError, match=cause):
            load_house(source)


def test_load_house_treats_integers_as_seeds():
    expected = [(i.label, i.color, i.box.tolist()) for i in generate_house(3).instances]
    for source in (3, "3", np.int64(3)):
        house = load_house(source)
        assert house.name == "3"
        assert [(i.label, i.color, i.box.tolist()) for i in house.instances] == expected
    for source in (-1, "-1", 1.5):
        with pytest.raises(EqaError, match="0 or more"):
            load_house(source)


def test_imported_house_matches_released_house(write_house):
    # The seed is derived from `repr`, so renaming a schema struct or `PlanRoom` changes it.
    blueprint = load_blueprint(write_house(make_apartment()))
    assert (len(blueprint.placements), blueprint.style) == (37, 463016921)
