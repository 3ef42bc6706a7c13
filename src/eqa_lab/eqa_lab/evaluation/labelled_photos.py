"""Reads a directory of photos with per-pixel class annotations: ADE20K's, or the user's own."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from eqa_core import EqaError
from eqa_core.image_decoding import decode_image
from eqa_core.labels import CLASSES
from eqa_core.question.lexicon import OBJECT_LEXICON
from eqa_lab.evaluation import ade20k
from eqa_lab.source_listing import IMAGE_SUFFIXES

CLASS_FILE_NAME = "classes.txt"
UNLABELLED_NAME = "unlabelled"
MAX_CLASS_COUNT = 256


class AnnotationClass(NamedTuple):
    name: str
    accepted_labels: tuple[str, ...] = ()  # of CLASSES; empty if none corresponds


class LabelledPhotos(NamedTuple):
    files: list[tuple[Path, Path]]  # each photo and its annotation
    classes: list[AnnotationClass]  # by annotation value


def list_labelled_photos(directory: Path, split: str = "test") -> LabelledPhotos:
    """Return the photos in `directory`. `split` applies only if it has both of ADE20K's splits."""
    image_directory, annotation_directory = directory / "images", directory / "annotations"
    excluded_stems: set[str] = set()
    if (directory / CLASS_FILE_NAME).is_file():
        classes = _read_classes(directory / CLASS_FILE_NAME)
    elif (directory / ade20k.CLASS_FILE_NAME).is_file():
        classes = [AnnotationClass(UNLABELLED_NAME)] + [
            AnnotationClass(*ade20k.ACCEPTED_LABELS.get(index, ("other", ())))
            for index in range(1, ade20k.CLASS_COUNT + 1)
        ]
        for line in _read_lines(directory / ade20k.SCENE_FILE_NAME):
            stem, _, scene_type = line.partition(" ")
            if scene_type not in ade20k.HOME_SCENE_TYPES:
                excluded_stems.add(stem)
        if split not in ade20k.SPLIT_DIRECTORY_NAMES:
            raise EqaError(f"--split is {split!r}; expected train, val or test.")
        if (image_directory / (name := ade20k.SPLIT_DIRECTORY_NAMES[split])).is_dir():
            image_directory, annotation_directory = (
                image_directory / name,
                annotation_directory / name,
            )
    else:
        raise EqaError(
            f"{directory} has neither {CLASS_FILE_NAME} nor ADE20K's {ade20k.CLASS_FILE_NAME}, "
            "so its annotations have no class names."
        )
    files = [
        (photo, annotation_directory / f"{photo.stem}.png")
        for photo in sorted(image_directory.glob("[!.]*"))
        if photo.suffix.lower() in IMAGE_SUFFIXES and photo.stem not in excluded_stems
    ]
    if not files:
        raise EqaError(f"{image_directory} contains no photo to score.")
    for photo, annotation in files:
        if not annotation.is_file():
            raise EqaError(f"{photo} has no annotation; expected {annotation}.")
    return LabelledPhotos(files, classes)


def read_annotation(path: Path, shape: tuple[int, ...], class_count: int) -> np.ndarray:
    """Return the class indices in the PNG at `path`, whose (rows, columns) must be `shape`."""
    try:
        annotation = np.array(decode_image(path.read_bytes(), str(path)))
    except OSError as error:
        raise EqaError(f"Cannot read {path}: {error.strerror}.") from None
    if annotation.shape != shape:
        raise EqaError(
            f"{path} has shape {annotation.shape}; expected one channel of the photo's {shape}."
        )
    if annotation.max() >= class_count:
        raise EqaError(
            f"{path} has class index {annotation.max()}; expected 0 to {class_count - 1}."
        )
    return annotation.astype(np.uint8)


def _read_classes(path: Path) -> list[AnnotationClass]:
    names = [line.lower().replace("_", " ") for line in _read_lines(path)]
    if not 0 < len(names) <= MAX_CLASS_COUNT:
        raise EqaError(f"{path} has {len(names)} lines; expected 1 to {MAX_CLASS_COUNT}.")
    labels = [name if name in CLASSES else OBJECT_LEXICON.find_label(name) for name in names]
    return [
        AnnotationClass(name, (label,) if label else ())
        for name, label in zip(names, labels, strict=True)
    ]


def _read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise EqaError(f"Cannot read {path}: {error.strerror}.") from None
    return [line.strip() for line in text.rstrip().splitlines()]
