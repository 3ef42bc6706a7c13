"""`eqa compare`."""

from pathlib import Path

import click

from eqa_lab.commands import options
from eqa_lab.commands.evaluation_options import format_number


@click.command()
@click.argument("a", type=options.INPUT_FILE)
@click.argument("b", type=options.INPUT_FILE)
@options.as_json
def compare(a: Path, b: Path, as_json: bool) -> None:
    """Compare two outputs of `eqa eval --episodes-file` on their common episodes."""
    from eqa_lab.evaluation.comparison import compare_episode_records
    from eqa_lab.evaluation.episode_files import read_episode_records

    result = compare_episode_records(read_episode_records(a), read_episode_records(b))
    lines = [
        f"{result['episodes']} paired episodes in {result['houses']} houses; "
        f"{result['unpaired']} unpaired",
        *(f"{key}: {a!r} in A, {b!r} in B" for key, (a, b) in result["different_settings"].items()),
        f"{'':<14}{'A':>9}{'B':>9}{'B - A':>9}{'95% interval':>20}{'B / A':>9}{'95% interval':>20}",
    ]
    for key, row in result["metrics"].items():
        means = "".join(f"{format_number(row[name]):>9}" for name in ("a", "b", "difference"))
        interval, ratio_interval = (
            " to ".join(map(format_number, row[name] or ()))
            for name in ("interval", "ratio_interval")
        )
        ratio = format_number(row["ratio"])
        lines.append(f"{key:<14}{means}{interval:>20}{ratio:>9}{ratio_interval:>20}".rstrip())
    options.print_result(result, lines, as_json)
