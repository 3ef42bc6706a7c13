import random

import numpy as np
import pytest
from scipy.spatial import cKDTree

from eqa_core import EqaError
from eqa_core.answer_prior import load_answer_prior
from eqa_core.color_naming import classify_colors
from eqa_core.labels import COLOR_NAMES, COLORS, OBJECTS
from eqa_lab.training.worlds import HELD_OUT_LIBRARY, TrainingLibrary
from eqa_sim_bridge.episodes import list_balanced_qa_pairs
from eqa_sim_bridge.formats.library import load_library
from eqa_sim_bridge.formats.mesh_simplification import simplify_mesh
from eqa_sim_bridge.furniture.palettes import ColorRole, sample_palette
from eqa_sim_bridge.houses.sources import generate_house, load_house
from homes import write_home, write_library, write_zip

SEED = 1_000_000


@pytest.fixture
def library(tmp_path):
    return load_library((write_library(tmp_path / "blue.sh3f"),))


def test_library_replaces_models_and_preserves_placements(library):
    parametric, furnished = generate_house(SEED), generate_house(SEED, library)
    swapped = set()
    for before, after in zip(parametric.instances, furnished.instances, strict=True):
        assert (before.label, before.room) == (after.label, after.room)
        if after.label in OBJECTS and not after.is_fallback:
            swapped.add((after.label, after.color))
            np.testing.assert_allclose(after.box, before.box, atol=0.06)
        else:
            assert np.array_equal(before.mesh.triangles, after.mesh.triangles)
    assert swapped == {("sofa", "blue"), ("refrigerator", "blue")}


def test_questions_target_only_library_objects(library):
    qa_pairs = list_balanced_qa_pairs(generate_house(SEED, library), load_answer_prior())
    assert {fact.question.target for fact in qa_pairs} == {"sofa", "refrigerator"}


def test_training_library_excludes_held_out_library(tmp_path):
    unseen = write_library(tmp_path / "renamed.sh3f", HELD_OUT_LIBRARY)
    with pytest.raises(EqaError, match="held out for testing"):
        TrainingLibrary(load_library((unseen,)))
    write_library(tmp_path / "other.SH3F", "other")
    training_items = TrainingLibrary(load_library((tmp_path,))).items
    assert {item.library_id for item in training_items} == {"other"}


def test_with_color_replaces_dominant_color(library):
    item = library.items[0].with_color("orange", random.Random(0))
    assert item.color == "orange"
    assert {COLOR_NAMES[i] for i in classify_colors(item.model.mesh.colors)} == {"orange"}


def test_classify_colors_recovers_palette_names():
    assert classify_colors(np.array(list(COLORS.values()))).tolist() == list(range(len(COLORS)))
    rng = random.Random(0)
    colors = np.array([sample_palette(name, rng)[ColorRole.MAIN] for name in COLOR_NAMES * 30])
    assert (classify_colors(colors) == np.arange(len(colors)) % len(COLORS)).mean() > 0.95


def test_simplify_mesh_preserves_thin_cylinder():
    angles, heights = np.meshgrid(np.linspace(0, 2 * np.pi, 65), np.linspace(0, 0.8, 200))
    grid = np.stack([0.01 * (1 + np.cos(angles)), 0.01 * (1 + np.sin(angles)), heights], axis=-1)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    leg = np.stack([np.stack([a, b, c], 2), np.stack([a, c, d], 2)]).reshape(-1, 3, 3)

    def compute_area(triangles):
        edges = triangles[:, 1:] - triangles[:, :1]
        return np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).sum()

    _, simplified = simplify_mesh(leg)
    assert len(simplified) < len(leg) / 5
    assert compute_area(simplified) == pytest.approx(compute_area(leg), rel=0.2)
    assert cKDTree(grid.reshape(-1, 3)).query(simplified.reshape(-1, 3))[0].max() < 0.01


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"PluginFurnitureCatalog.properties": None}, "not a furniture library"),
        ({"PluginFurnitureCatalog.properties": "name#1=Sofa"}, "Entry 1 .* incomplete"),
        ({"1/model.obj": None}, "No model"),
    ],
)
def test_load_library_rejects_invalid_archives(tmp_path, files, message):
    with pytest.raises(EqaError, match=message):
        load_library((write_library(tmp_path / "bad.sh3f", files=files),))


def test_load_house_rejects_library_as_house_and_home_with_library(tmp_path, library):
    with pytest.raises(EqaError, match="Pass it to --furniture"):
        load_house(write_zip(tmp_path / "things.sh3f", {}))
    with pytest.raises(EqaError, match="has its own furniture"):
        load_house(write_home(tmp_path / "home.sh3d"), library)
