"""Answer conversion. The AnswerFrames response and the Ask result share these fields."""

import math
from typing import Any

from geometry_msgs.msg import Point

from eqa_core.answer import Answer, Detection, Position, TargetPose
from eqa_core.errors import EqaError
from eqa_core.ros.geometry import to_pose_message
from eqa_core.scene_graph import NO_INDEX
from eqa_core.sensor_messages import from_pose_message
from eqa_interfaces.msg import Detection as DetectionMessage
from eqa_interfaces.msg import TargetPose as TargetPoseMessage

UNKNOWN_AGE = -1.0


def to_answer_fields(answer: Answer) -> dict[str, Any]:
    """Return the message fields of `answer`. Raise EqaError if a number is not finite."""
    if not all(map(math.isfinite, (answer.confidence, answer.guess_confidence, *answer.attention))):
        raise EqaError(
            f"The answer's confidence ({answer.confidence}) or attention is not finite. "
            "Check the answerer's weights."
        )
    return {
        "answer": answer.text,
        "confidence": float(answer.confidence),
        "found": bool(answer.found),
        "message": answer.message,
        "attention": [float(weight) for weight in answer.attention],
        "search_complete": bool(answer.search_complete),
        "other_answers": list(answer.other_answers),
        "guess": answer.guess,
        "guess_confidence": float(answer.guess_confidence),
        "cause": answer.cause,
        "evidence": list(map(_to_detection_message, answer.evidence)),
        "target_pose": [_to_target_message(answer.target_pose)] if answer.target_pose else [],
    }


def from_answer_message(message: Any) -> Answer:
    """Return the answer in an AnswerFrames response or an Ask result."""
    return Answer(
        message.answer,
        message.confidence,
        message.found,
        tuple(message.attention),
        message.search_complete,
        tuple(message.other_answers),
        message.guess,
        message.guess_confidence,
        message.cause,
        tuple(map(_from_detection_message, message.evidence)),
        next(map(_from_target_message, message.target_pose), None),
    )


def _to_point(position: Position) -> Point:
    x, y, z = map(float, position)
    return Point(x=x, y=y, z=z)


def _from_point(point: Point) -> Position:
    return point.x, point.y, point.z


def _to_detection_message(detection: Detection) -> DetectionMessage:
    return DetectionMessage(
        label=detection.label,
        frame=NO_INDEX if detection.frame is None else int(detection.frame),
        box=list(map(float, detection.box or ())),
        position=[_to_point(detection.position)] if detection.position else [],
        age=UNKNOWN_AGE if detection.age is None else float(detection.age),
    )


def _from_detection_message(message: DetectionMessage) -> Detection:
    return Detection(
        message.label,
        None if message.frame < 0 else message.frame,
        tuple(message.box) if len(message.box) == 4 else None,
        next(map(_from_point, message.position), None),
        None if message.age < 0 else message.age,
    )


def _to_target_message(target: TargetPose) -> TargetPoseMessage:
    return TargetPoseMessage(
        position=_to_point(target.position), view_pose=to_pose_message(target.view_pose)
    )


def _from_target_message(message: TargetPoseMessage) -> TargetPose | None:
    view_pose = from_pose_message(message.view_pose)
    return view_pose and TargetPose(_from_point(message.position), view_pose)
