"""An answer, and the detections that it rests on."""

from dataclasses import dataclass
from typing import NamedTuple

from eqa_core.motion import Pose

NOT_FOUND = "not found"  # what the question is about was not detected
UNKNOWN = "unknown"  # the observations do not decide the question; `Answer.cause` says why
ARRIVED = "arrived"  # the result of a command with a destination
STOPPED = "stopped"
EXPLORED = "explored"
MIN_REPORTED_AGE_SECONDS = 10.0  # a younger detection is not described as a memory

Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of an image
Position = tuple[float, float, float]  # metres: in the odometry frame, or a stored map's frame


class Detection(NamedTuple):
    """One observed object that supports an answer. A field is None where it is not known."""

    label: str
    frame: int | None = None  # index into the answerer's frames, as `Answer.attention` is
    box: Box | None = None  # in that frame
    position: Position | None = None  # of the object's centre
    age: float | None = None  # seconds since the object was last detected


class TargetPose(NamedTuple):
    position: Position  # of the object's centre
    view_pose: Pose  # a pose from which the camera saw the object


@dataclass(frozen=True)
class Answer:
    """`found` is false exactly if `text` is NOT_FOUND or UNKNOWN.

    Any other `text` that is passed with `found` false is moved to `guess`, with its confidence.
    """

    text: str
    confidence: float  # that `text` is right; for NOT_FOUND, that the target is absent
    found: bool
    attention: tuple[float, ...] = ()  # one weight for each frame given; they sum to 1
    search_complete: bool = False  # every room that the question concerns was searched
    other_answers: tuple[str, ...] = ()  # differing answers from other matching objects
    guess: str = ""  # the likeliest answer, if `text` is NOT_FOUND, UNKNOWN or a lower bound
    guess_confidence: float = 0.0
    cause: str = ""  # sentences: why there is no answer, or what limits this one
    evidence: tuple[Detection, ...] = ()  # the target first
    target_pose: TargetPose | None = None

    def __post_init__(self) -> None:
        updates: dict[str, object] = {}
        if self.text in (NOT_FOUND, UNKNOWN):
            updates = {"found": False}
        elif not self.found:
            updates = {"guess": self.text, "guess_confidence": self.confidence}
            updates |= {"text": NOT_FOUND, "confidence": 0.0}
        for name, value in updates.items():
            object.__setattr__(self, name, value)

    @property
    def age(self) -> float | None:
        """Seconds since the oldest object in `evidence` was detected; None if unknown."""
        return max((each.age for each in self.evidence if each.age is not None), default=None)

    @property
    def message(self) -> str:
        """The cause and the caveats to show beside `text`; empty if there are none."""
        sentences = [self.cause]
        if self.text == NOT_FOUND and not self.cause:
            extent = "complete" if self.search_complete else "not complete"
            sentences.append(f"The target was not seen. The search was {extent}.")
        if self.guess and not self.found:
            sentences.append(f"A guess: {self.guess}.")
        if self.found and self.other_answers:
            others = ", ".join(self.other_answers)
            sentences.append(f"Several objects match, and they differ: also {others}.")
        if self.found and (age := self.age) and age >= MIN_REPORTED_AGE_SECONDS:
            sentences.append(f"From memory: last seen {_format_duration(age)} ago.")
        return " ".join(filter(None, sentences))


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h" if seconds < 172_800 else f"{seconds / 86_400:.0f} days"
