"""Varied training houses, and the model and texture libraries that they draw on."""

import numpy as np
import pytest
import trimesh
from PIL import Image

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX, UNKNOWN_OBJECT
from eqa_lab.training.lighting import randomize_lighting
from eqa_sim_bridge.formats.library import load_library
from eqa_sim_bridge.formats.library_labels import classify_model
from eqa_sim_bridge.formats.texture_library import load_texture_library
from eqa_sim_bridge.houses import surface_randomization
from eqa_sim_bridge.houses.model import TEXTURE_SIZE
from eqa_sim_bridge.houses.object_sampling import ObjectSampler
from eqa_sim_bridge.houses.varied_house import generate_varied_house
from eqa_sim_bridge.world import World

GREEN = (40, 160, 40)
# Width, height and depth in centimetres, which the loader must infer.
MODEL_EXTENTS = {
    "loungeSofa.glb": (190, 86, 90),
    "fridge/model.glb": (70, 175, 68),
    "toaster.glb": (25, 20, 15),
    "suitcase.glb": (50, 70, 25),
    "bench.glb": (120, 45, 40),
}


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for name, extents in MODEL_EXTENTS.items():
        box = trimesh.creation.box(extents)
        material = trimesh.visual.material.PBRMaterial(baseColorFactor=(5, 15, 160, 255))
        box.visual = trimesh.visual.TextureVisuals(material=material)
        (directory / name).parent.mkdir(exist_ok=True)
        box.export(directory / name)
    return directory


@pytest.fixture(scope="module")
def textures(tmp_path_factory):
    directory = tmp_path_factory.mktemp("textures")
    for name in ("Fabric01.png", "oak_planks.png", "Tiles.png", "photo.png"):
        Image.new("RGB", (20, 30), GREEN).save(directory / name)
    return load_texture_library(directory)


@pytest.fixture(scope="module")
def house(model_directory, textures):
    return generate_varied_house(4, load_library((model_directory,), True), textures)


def test_gltf_directory_is_classed_by_name_and_scaled_to_metres(model_directory):
    items = {item.name: item for item in load_library((model_directory,), True).items}
    assert {name: (item.label, item.mount) for name, item in items.items()} == {
        "loungeSofa": ("sofa", None),
        "fridge": ("refrigerator", None),
        "toaster": (UNKNOWN_OBJECT, "surface"),
        "suitcase": (UNKNOWN_OBJECT, "floor"),
    }
    assert items["suitcase"].size == pytest.approx((0.25, 0.5, 0.7), rel=0.02)
    assert items["fridge"].color == "blue"
    assert {item.label for item in load_library((model_directory,)).items} == {
        "sofa",
        "refrigerator",
    }


def test_load_library_names_unreadable_gltf_file(tmp_path):
    (tmp_path / "chair.glb").write_bytes(b"not a model")
    with pytest.raises(EqaError, match=r"chair\.glb"):
        load_library((tmp_path,))


@pytest.mark.parametrize(
    ("name", "size", "elevation", "expected"),
    [
        ("Lamp", (0.3, 0.3, 0.5), 0, ("table lamp", None)),
        ("Lamp", (0.6, 0.6, 0.6), 1.9, (UNKNOWN_OBJECT, "ceiling")),
        ("Intercom", (0.05, 0.1, 0.25), 1.3, (UNKNOWN_OBJECT, "wall")),
        ("kitchenCabinetUpper", (0.3, 0.6, 0.7), 0, ("kitchen cabinet", "counter")),
        ("bookshelf", (0.3, 0.9, 1.9), 0, ("bookshelf", None)),
        ("Stove", (0.5, 0.6, 0.08), 0.85, None),
        ("Truck", (6, 2.4, 2.6), 0, None),
    ],
)
def test_classify_model_uses_name_size_and_elevation(name, size, elevation, expected):
    assert classify_model(name, size, elevation) == expected


def test_load_texture_library_groups_images_by_material(textures):
    assert textures.keys() == {"fabric", "planks", "tiles", "other"}
    assert textures["planks"].shape == (1, TEXTURE_SIZE, TEXTURE_SIZE, 3)
    assert (textures["planks"] == GREEN).all()


def test_load_texture_library_rejects_empty_directory_and_corrupt_image(tmp_path):
    with pytest.raises(EqaError, match="contains 0"):
        load_texture_library(tmp_path)
    (tmp_path / "wood.png").write_bytes(b"not an image")
    with pytest.raises(EqaError, match=r"wood\.png"):
        load_texture_library(tmp_path)


@pytest.mark.parametrize(("finish", "color"), [("original", "blue"), ("fabric", "green")])
def test_true_color_follows_finish(model_directory, textures, monkeypatch, finish, color):
    monkeypatch.setitem(surface_randomization.OBJECT_FINISHES, "sofa", {finish: 1})
    library, rng = load_library((model_directory,), True), np.random.default_rng(0)
    surfaces = surface_randomization.SurfaceRandomizer(textures["other"], textures, rng)
    sampler = ObjectSampler(library, surfaces, rng)
    assert sampler.build_item(sampler.sample_item("sofa"), (0.9, 1.9, 0.85)).color == color


def test_clutter_rests_on_floor_or_support(house):
    clutter = [instance for instance in house.instances if instance.label == UNKNOWN_OBJECT]
    assert {instance.support is None for instance in clutter} == {True, False}
    for instance in clutter:
        assert instance.color is None
        low, high = instance.box
        if instance.support is None:
            assert low[2] == pytest.approx(0, abs=1e-6)
        else:
            support_low, support_high = house.instances[instance.support].box
            center = (low + high)[:2] / 2
            assert (support_low[:2] < center).all()
            assert (center < support_high[:2]).all()
            assert 0 < low[2] <= support_high[2] + 1e-4


def test_varied_house_is_deterministic_and_uses_all_its_textures(house, model_directory, textures):
    repeated = generate_varied_house(4, load_library((model_directory,), True), textures)
    assert np.array_equal(house.textures, repeated.textures)
    for first, second in zip(house.instances, repeated.instances, strict=True):
        assert np.array_equal(first.mesh.triangles, second.mesh.triangles)
    indices = np.concatenate([instance.mesh.textures for instance in house.instances])
    assert set(indices.tolist()) == set(range(-1, len(house.textures)))


def test_randomize_lighting_changes_only_brightness(house):
    world, rng = World(house), np.random.default_rng(0)
    poses = world.sample_poses(rng, 16)
    before = world.renderer.render(poses, Camera())
    world.renderer.scene = randomize_lighting(world.renderer.scene, house, rng)
    after = world.renderer.render(poses, Camera())
    assert np.array_equal(before.classes, after.classes)
    assert (before.classes == CLASS_INDEX["floor"]).any()
    is_measurable = (before.rgb.min(axis=-1) > 50) & (after.rgb.max(axis=-1) < 255)
    is_measurable &= before.rgb.max(axis=-1) < 255
    gains = after.rgb[is_measurable] / before.rgb[is_measurable]
    assert gains.std() > 0.03
    assert gains.min() > 0.2
    assert np.ptp(gains, axis=1).max() < 0.06
