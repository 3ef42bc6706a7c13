"""The floor plan, the animation, and the HTML report in a browser."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import OBJECTS
from eqa_core.motion import Action, Pose
from eqa_core.question import Question
from eqa_core.results import (
    Answer,
    Decision,
    Detection,
    MapMarker,
    MapSnapshot,
    PerceptionMasks,
    TargetPose,
)
from eqa_lab.report.animation import write_animation
from eqa_lab.report.floor_plan import FLOOR_COLORS, FOREGROUND_COLOR, draw_house, write_floor_plan
from eqa_lab.report.page import write_report
from eqa_lab.report.recording import EpisodeRecording, RecordedStep
from eqa_sim_bridge.houses.building import build_house
from eqa_sim_bridge.houses.plan import Opening, Placement, Plan, PlanRoom
from eqa_sim_bridge.rendering.renderer import Renderer

ACTIONS = [Action.LEFT] * 30 + [Action.FORWARD] * 19 + [Action.STOP]
COLLISION_STEP = 31


@pytest.fixture(scope="module")
def house():
    """Two rooms side by side, with a doorway between them and a red sofa in the second."""
    rooms = (
        PlanRoom("hallway", ((0, 0), (4, 0), (4, 4), (0, 4))),
        PlanRoom("living room", ((4, 0), (9, 0), (9, 4), (4, 4))),
    )
    openings = (
        Opening("doorway", (4, 2.5), (4, 3.5), 0, 2.1, (0, 1)),
        Opening("window", (5, 0), (7, 0), 0.9, 2.1, (1,)),
    )
    sofa = Placement("sofa", 1, (8.4, 2.8, 0), math.pi, (0.9, 2, 0.85), "red", 0)
    return build_house("two rooms", Plan(rooms, openings, 2.6), [sofa], 0)


@pytest.fixture(scope="module")
def recording(house):
    poses = [Pose(2, 3, math.pi / 2)]
    for index, action in enumerate(ACTIONS):
        poses.append(poses[-1] if index == COLLISION_STEP else poses[-1].apply_action(action))
    frames = Renderer(house).render(np.array(poses), Camera())
    steps = []
    for index, action in enumerate(ACTIONS):
        votes = np.full((4, 4), 0.1)
        votes[:, action] = 0.7
        votes[index + 1 :] = 0
        decision = Decision(action, tuple(ACTIONS[index : index + 4]), votes, np.eye(4)[action])
        path = np.eye(24, 32, dtype=np.float32)
        masks = PerceptionMasks(path, frames.classes[index, ::2, ::2], frames.depth[index])
        steps.append(
            RecordedStep(poses[index], frames.rgb[index], decision, index == COLLISION_STEP, masks)
        )
    sofa = [instance.label for instance in house.instances].index("sofa")
    answer = Answer("red", 0.93, True, (0.05, 0.1, 0.15, 0.2, 0.5))
    question, evidence = Question("color", "sofa"), list(frames.rgb[-5:])
    return EpisodeRecording(
        "pemr", question, steps, evidence, answer, house, "red", sofa, poses[-1]
    )


def make_blind_recording(recording):
    answer = Answer("blue", 0.1, False)
    return replace(recording, navigator="blind", steps=[], evidence_frames=[], answer=answer)


def make_control_recording(recording, step_count):
    step = replace(recording.steps[0], decision=Decision(Action.FORWARD), masks=None)
    return replace(recording, navigator="forward", steps=[step] * step_count)


@pytest.fixture
def open_report(browser, tmp_path):
    """Return a function that opens a report. The test fails on any console message or request."""
    path, page, events = tmp_path / "report.html", browser.new_page(), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))
    page.on("request", lambda request: events.append(request.url))

    def write_and_open(recording):
        write_report(recording, path)
        page.goto(path.as_uri())
        return page

    yield write_and_open
    page.close()
    assert [item for item in events if item != path.as_uri()] == []


def test_floor_plan_draws_rooms_walls_and_objects(house):
    plan = draw_house(house, 50)

    def get_color(x, y):
        return plan.image.getpixel(tuple(plan.to_pixels((x, y)).astype(int)))

    assert np.allclose(plan.to_pixels((3, 2)) - plan.to_pixels((2, 1)), (50, -50))
    assert get_color(1, 1) == FLOOR_COLORS["hallway"]
    assert get_color(4, 1) == get_color(0, 0) == FOREGROUND_COLOR
    assert min(get_color(4, 3)) > 200  # the doorway is open
    red, green, blue = get_color(8.3, 2.5)
    assert red > 2 * max(green, blue)
    red, _, blue = get_color(5.6, 0)
    assert blue > red + 50  # the window


def test_write_floor_plan_validates_path(house, tmp_path):
    write_floor_plan(house, tmp_path / "house.PNG")
    with Image.open(tmp_path / "house.PNG") as image:
        assert image.format == "PNG"
    with pytest.raises(EqaError, match=r"\.png"):
        write_floor_plan(house, tmp_path / "house.pdf")
    with pytest.raises(EqaError, match="Cannot write"):
        write_floor_plan(house, tmp_path / "house.PNG" / "inside.png")


def test_animation_is_small_and_ends_on_answer(recording, tmp_path):
    path = tmp_path / "episode.gif"
    for episode, frames in (
        (recording, 51),
        (make_blind_recording(recording), 1),
        (make_control_recording(recording, 1000), 101),
    ):
        write_animation(episode, path)
        assert path.stat().st_size < 1_500_000
        with Image.open(path) as animation:
            assert animation.n_frames == frames
            animation.seek(frames - 1)
            assert animation.info["duration"] >= 2000


def test_report_shows_answer_and_evidence(open_report, recording):
    page = open_report(recording)
    expect(page.locator("h1")).to_have_text("What color is the sofa?")
    expect(page.locator("#answer")).to_have_text("Answer red correct", use_inner_text=True)
    expect(page.locator("#confidence dd")).to_have_text("93%")
    captions = [f"attention {percent}%" for percent in (50, 20, 15, 10, 5)]
    expect(page.locator("#evidence figcaption")).to_have_text(captions)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_slider_updates_frames_robot_and_votes(open_report, recording):
    page = open_report(recording)
    views = page.locator(".views img")
    before = [view.get_attribute("src") for view in views.all()]
    expect(page.locator("#votes tbody tr").first).to_have_text("now10%70%10%10%")
    expect(page.locator("#votes tbody tr").last).not_to_contain_text("%")
    assert not set(page.locator("#classes li").all_inner_texts()) & set(OBJECTS)

    page.locator("#slider").fill("47")
    after = [view.get_attribute("src") for view in views.all()]
    assert len({*before, *after}) == 6
    expect(page.locator("#votes tbody tr").last).to_have_text("3 steps ago70%10%10%10%")
    expect(page.locator("#votes tfoot .chosen")).to_have_text("100%")
    expect(page.locator("#fragment li")).to_contain_text(["forward", "forward", "stop"])
    expect(page.locator("#classes")).to_contain_text("sofa")
    transform = page.evaluate(
        "(({a, b, e, f}) => [a, b, e, f])(robot.transform.baseVal.consolidate().matrix)"
    )
    position = draw_house(recording.house).to_pixels(recording.steps[47].pose)
    assert np.allclose(transform, [1, 0, *position], atol=0.1)

    page.locator("#slider").fill(str(COLLISION_STEP))
    expect(page.locator("#action")).to_contain_text("blocked")


def test_arrow_keys_and_play_button_change_step(open_report, recording):
    page = open_report(recording)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#position")).to_have_text("2 / 50")
    page.locator("#slider").fill("45")
    page.locator("#slider").press("ArrowRight")
    expect(page.locator("#position")).to_have_text("47 / 50")
    page.locator("#play").click()
    expect(page.locator("#position")).to_have_text("50 / 50")
    expect(page.locator("#play")).to_have_text("Play")


def test_report_does_not_grade_a_guess_that_equals_the_truth(open_report, recording):
    page = open_report(replace(make_blind_recording(recording), truth="blue"))
    expect(page.locator("#answer dd")).to_have_text("not found")
    expect(page.locator("#guess dd")).to_have_text("blue 10%")
    expect(page.locator(".badge, #slider, img")).to_have_count(0)


def test_report_draws_evidence_box_target_route_and_separate_labels(open_report, recording):
    positions = np.random.default_rng(0).uniform((0, 0), (8, 4), (60, 2)).tolist()
    markers = [
        MapMarker(name, x, y, "red") for name, (x, y) in zip(OBJECTS, positions, strict=False)
    ]
    markers += [MapMarker("washer", 6, 1, "blue"), MapMarker("living room", 6, 1)]
    route = Pose(0, 4, 0), Pose(8, 0, 0)  # from the top left corner to the bottom right
    origin = Pose(10, 20, math.pi / 2)
    snapshot = MapSnapshot(np.zeros((40, 80), np.int8), 0.1, origin, tuple(markers), route)
    answer = replace(
        recording.answer,
        evidence=(Detection("washer", 1, (0.25, 0.5, 0.75, 1.0)),),
        target_pose=TargetPose((9, 26, 0.5), origin),
    )
    page = open_report(replace(recording, answer=answer, map_snapshot=snapshot))

    def get_boxes(selector):
        script = """elements => elements.map(element => element.getBoundingClientRect())
            .map(box => [box.left, box.top, box.right, box.bottom])"""
        return np.array(page.eval_on_selector_all(selector, script)).reshape(-1, 2, 2)

    def to_fractions(points, box):
        return (points - box[0]) / (box[1] - box[0])

    for size in ({"width": 1280, "height": 720}, {"width": 360, "height": 700}):
        page.set_viewport_size(size)
        page.evaluate("new Promise(requestAnimationFrame)")
        frame, grid = get_boxes("#evidence img")[0], get_boxes(".map-view image")[0]
        assert frame[1, 1] < size["height"]  # visible without scrolling
        assert np.allclose(
            to_fractions(get_boxes(".box")[0], frame), [(0.25, 0.5), (0.75, 1)], atol=0.01
        )
        assert 0.35 < np.ptp(grid[:, 0]) / size["width"] < 1
        target = get_boxes(".map-view circle.target")[0].mean(axis=0)
        assert np.allclose(to_fractions(target, grid), (0.75, 0.75), atol=0.01)
        assert np.allclose(get_boxes(".map-view .route")[0], grid, atol=3)
        labels = get_boxes(".map-view text")
        overlaps = (labels[:, None, 0] < labels[:, 1]) & (labels[:, None, 1] > labels[:, 0])
        assert len(labels) > 5
        assert overlaps.all(axis=-1).sum() == len(labels)  # each overlaps only itself
        expect(page.locator("text.target, text.room")).to_have_text(["washer", "living room"])
    expect(page.locator("#evidence figcaption").first).to_have_text("washer")


def test_control_report_has_no_masks_or_votes(open_report, recording):
    page = open_report(make_control_recording(recording, 1000))
    page.locator("#slider").fill("999")
    expect(page.locator("#position")).to_have_text("1000 / 1000")
    expect(page.locator(".views img")).to_have_count(1)
    expect(page.locator("#votes")).to_be_hidden()


def test_report_escapes_markup(open_report, recording):
    text = "</script></title><em id=x>\"'{{ 7 * 7 }}<script>console.log(1)</script>&amp;"
    page = open_report(
        replace(
            recording,
            house=replace(recording.house, name=text),
            navigator=text,
            question=Question("color", text),
            truth=text,
            map_snapshot=MapSnapshot(
                np.zeros((9, 9), np.int8), 1, Pose(0, 0, 0), (MapMarker(text, 4, 4, "red"),)
            ),
            answer=replace(recording.answer, text=text),
        )
    )
    expect(page.locator("#house")).to_have_text(text)
    expect(page.locator("#truth dd")).to_have_text(text)
    expect(page.locator("circle.object title")).to_have_text(text)
    expect(page.locator("em")).to_have_count(0)


def test_report_fits_phone_viewport(open_report, recording):
    page = open_report(replace(recording, house=replace(recording.house, name="long" * 50)))
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
