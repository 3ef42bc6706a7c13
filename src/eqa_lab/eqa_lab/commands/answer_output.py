"""The JSON and text output of `eqa ask` and `eqa answer`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from eqa_lab.commands import options

if TYPE_CHECKING:
    from eqa_core.motion import Action
    from eqa_core.results import Answer


def serialize_answer(
    question: str, answer: "Answer", actions: Sequence["Action"] | None = None
) -> dict[str, Any]:
    """Return the JSON object of an answer. It has the key "actions" only if `actions` is given."""
    result = {
        "question": question,
        "answer": answer.text,
        "confidence": answer.confidence,
        "found": answer.found,
        "search_complete": answer.search_complete,
        "other_answers": list(answer.other_answers),
        "message": answer.message,
        "guess": answer.guess or None,
        "guess_confidence": answer.guess_confidence if answer.guess else None,
        "age": answer.age,
        "evidence": [detection._asdict() for detection in answer.evidence],
        "target_pose": answer.target_pose
        and {
            "position": list(answer.target_pose.position),
            "view_pose": answer.target_pose.view_pose._asdict(),
        },
    }
    if actions is not None:
        result["actions"] = [action.name.lower() for action in actions]
    return result


def print_answer(result: dict[str, Any], as_json: bool) -> None:
    """Print a result of `serialize_answer` as JSON, or as one line per non-empty field."""
    rows = {
        "House": result.get("house"),
        "Question": result["question"],
        "Answer": f"{result['answer']} (confidence {result['confidence']:.0%})",
        "Note": result["message"],
        "Position": _format_position(result["target_pose"]),
        "Truth": result.get("truth"),
        "Actions": len(result.get("actions", ())),
    }
    lines = [f"{name + ':':<10}{value}" for name, value in rows.items() if value]
    options.print_result(result, lines, as_json)


def _format_position(target_pose: dict[str, Any] | None) -> str:
    if target_pose is None:
        return ""
    return "x {:.2f} m, y {:.2f} m, z {:.2f} m".format(*target_pose["position"])
