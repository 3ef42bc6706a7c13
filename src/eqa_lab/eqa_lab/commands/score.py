"""`eqa score`."""

from pathlib import Path

import click

from eqa_core.profile import Profile
from eqa_lab.commands import options


@click.command()
@click.argument("questions", type=options.INPUT_FILE)
@click.option(
    "--images",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The directory that the source column is relative to. By default, that of QUESTIONS.",
)
@click.option("--split", help="Use only the rows with this value in the split column.")
@options.add_profile_options("pretrained")
@options.weights
@options.device
@options.as_json
def score(
    questions: Path,
    images: Path | None,
    split: str | None,
    profile: Profile,
    weights: Path | None,
    device: str,
    as_json: bool,
) -> None:
    """Score the answers to QUESTIONS, a CSV file about photos and footage."""
    from eqa_lab.evaluation import image_questions
    from eqa_qa_node.answerer import AnswererRouter

    labelled = image_questions.read_questions(questions, images or questions.parent, split)
    answerer = AnswererRouter(weights, device, profile)
    scored = image_questions.answer_questions(labelled, answerer, profile)
    summary = image_questions.summarize_answers(scored)
    lines = [
        f"{name}: {group['accuracy']:.0%} of {group['questions']} right, "
        f"calibration error {group['ece']:.3f}"
        for name, group in {**summary["kinds"], "all": summary}.items()
    ]
    if summary["absent_questions"]:
        lines.append(
            f"absent objects: {summary['absent_as_seen']:.0%} of {summary['absent_questions']} "
            "answered as if seen"
        )
    answers = [
        {
            "source": str(each.question.source),
            "question": each.question.text,
            "answer": each.answer.text,
            "confidence": each.answer.confidence,
            "correct": each.is_correct,
        }
        for each in scored
    ]
    options.print_result({**summary, "answers": answers}, lines, as_json)
