"""Photos and videos as phones write them, mixed directories, and frame selection by content."""

import io
import json
import struct

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from bags import write_bag
from eqa_core import EqaError
from eqa_lab import frame_selection
from eqa_lab.frame_selection import drop_static_frames, select_frames
from eqa_lab.frame_sources import read_observations
from eqa_lab.report import bag
from eqa_lab.source_options import SourceOptions

WIDTH, HEIGHT = 64, 48
RED = 255, 0, 0


def make_image(rgb):
    return np.full((HEIGHT, WIDTH, 3), rgb, np.uint8)


def write_video(path, frames, frame_rate=10, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), frame_rate, (WIDTH, HEIGHT))
    for rgb in frames:
        writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def make_pan(frame_count):
    """Yield the frames of a camera that pans over a gray texture, and never repeats a view."""
    noise = np.random.default_rng(0).integers(0, 256, (6, frame_count // 8 + 9), np.uint8)
    texture = cv2.cvtColor(cv2.resize(noise, None, fx=8, fy=8), cv2.COLOR_GRAY2RGB)
    return (texture[:, index : index + WIDTH].copy() for index in range(frame_count))


def add_red_patch(frames, indices):
    for index, rgb in enumerate(frames):
        if index in indices:
            rgb[20:26, 30:36] = RED
        yield rgb


def has_red_patch(frames):
    return any(int(rgb[23, 33, 0]) - int(rgb[23, 33, 2]) > 100 for rgb in frames)


def select_with_skipped(*paths):
    skipped = []
    frames = select_frames(paths, SourceOptions(warn=lambda _: None, on_skip=skipped.append))
    return frames, {path.name: reason for path, reason in skipped}


@pytest.mark.parametrize("start_seconds", [71.3, 146.5])
def test_brief_view_of_a_small_object_is_kept_from_a_moving_camera(tmp_path, start_seconds):
    indices = range(round(10 * start_seconds), round(10 * start_seconds) + 35)
    path = write_video(tmp_path / "a.mp4", add_red_patch(make_pan(1500), indices))
    frames, skipped = select_with_skipped(path)
    assert has_red_patch(frames)
    assert len(frames) < 128
    assert not skipped


def test_frame_origins_give_file_and_time(tmp_path):
    Image.fromarray(make_image(0)).save(photo := tmp_path / "a.png")
    video = write_video(tmp_path / "b.mp4", [make_image(90)] * 25 + [make_image(RED)] * 5)
    assert select_frames([tmp_path]).origins == [(photo, None), (video, 0), (video, 2.5)]


def test_static_video_keeps_only_its_changes(tmp_path):
    images = add_red_patch((make_image(90) for _ in range(150)), range(70, 74))
    path = write_video(tmp_path / "a.mp4", images)
    frames, _ = select_with_skipped(path)
    assert has_red_patch(frames)
    assert len(frames) <= 3
    assert len(list(drop_static_frames(read_observations([path])))) <= 5


def test_frame_limit_keeps_distinct_view_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_selection, "MAX_FRAME_COUNT", 12)
    monkeypatch.setattr(frame_selection, "MAX_UNCOMPRESSED_BYTES", 0)
    images = (make_image(RED) if 400 <= i < 405 else rgb for i, rgb in enumerate(make_pan(900)))
    frames, skipped = select_with_skipped(write_video(tmp_path / "a.mp4", images))
    assert (len(frames), has_red_patch(frames)) == (12, True)
    assert "only the 12 most distinct frames" in skipped["a.mp4"]


def test_mixed_directory_is_read_and_skipped_entries_are_named(tmp_path):
    for index, suffix in enumerate(("jpg", "HEIC", "avif")):
        Image.fromarray(make_image(40 * index)).save(tmp_path / f"{index}.{suffix}")
    write_video(tmp_path / "3.mp4", [make_image(120)] * 3)
    image = bag._make_image(bag._make_header(1, "optical"), make_image(160))
    write_bag(tmp_path / "4", [("/image_raw", 1, image)])
    Image.new("RGBA", (WIDTH, HEIGHT)).save(tmp_path / "5_transparent.png")
    Image.new("I;16", (WIDTH, HEIGHT)).save(tmp_path / "depth.png")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "notes.txt").touch()
    (tmp_path / "thumbnails").mkdir()
    (tmp_path / "link.jpg").symlink_to("missing")
    frames, skipped = select_with_skipped(tmp_path)
    assert [rgb.mean() for rgb in frames] == pytest.approx([0, 40, 80, 120, 160, 255], abs=6)
    assert set(skipped) == {"depth.png", "empty.jpg", "notes.txt", "thumbnails", "link.jpg"}


def test_directory_without_media_is_searched(tmp_path):
    (directory := tmp_path / "DCIM" / "100APPLE").mkdir(parents=True)
    (tmp_path / "DCIM" / "loop").symlink_to(tmp_path)
    with pytest.raises(EqaError, match="no photo, video or bag"):
        select_with_skipped(tmp_path)
    Image.fromarray(make_image(RED)).save(directory / "IMG_1.JPG")
    assert has_red_patch(select_with_skipped(tmp_path)[0])


def test_heic_is_rotated_once(tmp_path):
    rgb, exif = make_image(0), Image.Exif()
    rgb[:, : WIDTH // 2], exif[0x0112] = 255, 6  # the left half is the top
    Image.fromarray(rgb).save(tmp_path / "a.heic", exif=exif.tobytes())
    (upright,), _ = select_with_skipped(tmp_path / "a.heic")
    assert upright.shape == (WIDTH, HEIGHT, 3)
    assert upright[:28].mean() > 200 > 50 > upright[-28:].mean()


def test_video_rotation_is_applied(tmp_path):
    rgb = make_image(0)
    rgb[:, : WIDTH // 2] = 255
    content = bytearray(write_video(path := tmp_path / "a.mp4", [rgb] * 3).read_bytes())
    matrix_offset = content.index(b"tkhd") + 44
    struct.pack_into(">5i", content, matrix_offset, 0, 1 << 16, 0, -(1 << 16), 0)  # clockwise
    path.write_bytes(content)
    (upright,), _ = select_with_skipped(path)
    assert upright.shape == (WIDTH, HEIGHT, 3)
    assert upright[:28].mean() > 200 > 50 > upright[-28:].mean()


def write_gray_jpeg(path, width, height):
    """Write a valid JPEG without allocating its pixels: every block of mid-gray has one code."""
    Image.new("L", (32, 8), 128).save(buffer := io.BytesIO(), "JPEG")
    content = bytearray(buffer.getvalue())
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, height, width)
    four_blocks = content[-5:-2]
    path.write_bytes(content[:-5] + four_blocks * (width * height // 256) + content[-2:])
    return path


def test_200_megapixel_jpeg_is_read_at_reduced_size(tmp_path):
    (rgb,), skipped = select_with_skipped(write_gray_jpeg(tmp_path / "a.jpg", 16320, 12240))
    assert (rgb.shape, rgb.min(), rgb.max(), skipped) == ((1536, 2048, 3), 128, 128, {})
    with pytest.raises(EqaError, match="limit of 256,000,000 pixels"):
        select_with_skipped(write_gray_jpeg(tmp_path / "b.jpg", 20000, 20000))


def test_truncated_jpeg_is_read_in_part(tmp_path):
    rgb = cv2.resize(next(make_pan(1)), (640, 480))
    Image.fromarray(rgb).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (partial,), skipped = select_with_skipped(path)
    assert np.abs(partial[:150].astype(int) - rgb[:150]).mean() < 3
    assert "truncated" in skipped["a.jpg"]


def move_index_to_start(content):
    """Return an MP4 of one chunk with its moov box before its mdat box, as for streaming."""
    data_offset, index_offset = content.index(b"mdat") - 4, content.rindex(b"moov") - 4
    index = bytearray(content[index_offset:])
    position = index.index(b"stco") + 12
    struct.pack_into(
        ">I", index, position, struct.unpack_from(">I", index, position)[0] + len(index)
    )
    return content[:data_offset] + index + content[data_offset:index_offset]


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv"])
def test_truncated_video_is_reported(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", make_pan(84))
    assert not select_with_skipped(path)[1]
    content = move_index_to_start(path.read_bytes()) if suffix == "mp4" else path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3])
    assert "of its 84 frames could be decoded" in select_with_skipped(path)[1][path.name]


@pytest.mark.parametrize("suffix", ["mkv", "ts", "mp4"])
def test_longer_audio_track_is_not_reported_as_truncation(tmp_path, suffix):
    with av.open(path := tmp_path / f"a.{suffix}", "w") as container:
        video = container.add_stream("mpeg4", 10, width=WIDTH, height=HEIGHT)
        audio = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*audio.encode(silence), *audio.encode()])
        for rgb in make_pan(30):
            container.mux(video.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(video.encode())
    assert not select_with_skipped(path)[1]
    if suffix == "mkv":
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
        assert "cut short" in select_with_skipped(path)[1][path.name]


def test_commands_name_skipped_input_in_text_and_json(eqa, tmp_path):
    (directory := tmp_path / "in").mkdir()
    path = write_video(directory / "a.avi", make_pan(20), codec="MJPG")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    (directory / "b.jpg").touch()
    for command in (
        ["answer", "where is the tv?"],
        ["map", "--out", tmp_path / "a.map"],
        ["segment", "--stride", 20, "--out", tmp_path / "segments"],
    ):
        status, stdout, stderr = eqa(*command, directory, "--profile", "sim", "--json")
        files = [entry["file"] for entry in json.loads(stdout)["skipped"]]
        assert (status, files) == (0, [str(path), str(directory / "b.jpg")])
        assert "of its 20 frames" in stderr
    stdout = eqa("answer", "where is the tv?", directory, "--profile", "sim")[1]
    assert "a.avi: the video is cut short" in stdout
    assert "b.jpg: skipped" in stdout
