"""Result tables, as Markdown and CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from eqa_core.files import write_atomically
from eqa_lab.evaluation.metrics import compute_paired_difference, summarize_scores
from eqa_lab.evaluation.output_checks import read_first_line
from eqa_lab.paper.experiments import CLAIMS, STARTS, Experiment, RowKey, TableSpec
from eqa_lab.paper.scoring import ScoresByHouse

CLAIM_METRICS = ("accuracy", "o_T", "d_delta")
VALUE_COLUMNS = ("metric", "value", "low", "high")  # the last columns of every CSV
PREFACE = """# The paper's tables

Written by `eqa reproduce`. Brackets are 95% intervals over houses. Distances are in metres and
rates in per cent; 10, 30 and 50 are the starts. Each cell has at least {episodes:,} episodes in
{houses} houses.
"""


def is_result_table(path: Path) -> bool:
    """Return whether the Markdown or CSV file `path` has the header of `write_tables`."""
    header = read_first_line(path)
    return header == PREFACE.splitlines()[0] or header.endswith(",".join(VALUE_COLUMNS))


def write_tables(
    tables: Sequence[TableSpec], scores: Mapping[RowKey, ScoresByHouse], directory: Path
) -> None:
    """Write one CSV per table, gains.csv if a claim can be tested, and tables.md."""
    summaries: dict[RowKey, Any] = {row: summarize_scores(houses) for row, houses in scores.items()}
    min_counts = {key: min(s[key] for s in summaries.values()) for key in ("episodes", "houses")}
    sections = [PREFACE.format(**min_counts)]
    for table in tables:
        columns = [(metric, start) for metric in table.metrics for start in table.starts]
        cells, records = [], []
        for experiment in table.experiments:
            cells.append([experiment.label])
            for metric, start in columns:
                summary = summaries[experiment, start]
                estimate = summary[metric], *summary["intervals"].get(metric, (None, None))
                cells[-1].append(format_cell(metric, *estimate))
                records.append((*experiment, start, summary["episodes"], metric, *estimate))
        sections.append(format_section(table.title, columns, cells))
        _write_csv(
            directory / f"{table.name}.csv", [*Experiment._fields, "start", "episodes"], records
        )
    if pairs := [p for p in CLAIMS if list_common_starts(p, scores)]:
        sections.append(_write_gains(pairs, scores, directory))
    write_atomically(directory / "tables.md", "\n".join(sections).encode())


def list_common_starts(pair: tuple[str, str], scores: Mapping[RowKey, ScoresByHouse]) -> list[str]:
    """Return the starts from which `scores` has both navigators of `pair`."""
    return [start for start in STARTS if all((Experiment(name), start) in scores for name in pair)]


def _write_gains(
    pairs: Sequence[tuple[str, str]], scores: Mapping[RowKey, ScoresByHouse], directory: Path
) -> str:
    """Write gains.csv and return the same paired differences as a Markdown section."""

    def merge_starts(name: str, starts: Sequence[str]) -> ScoresByHouse:
        parts = [scores[Experiment(name), start] for start in starts]
        return [list(chain(*house)) for house in zip(*parts, strict=True)]

    columns = [(metric, start) for metric in CLAIM_METRICS for start in (*STARTS, "all")]
    cells, records = [], []
    for navigator, baseline in pairs:
        cells.append([f"`{navigator}` over `{baseline}`"])
        for metric, start in columns:
            starts = STARTS if start == "all" else [start]
            if not {*starts} <= {*list_common_starts((navigator, baseline), scores)}:
                cells[-1].append("-")
                continue
            estimate = compute_paired_difference(
                merge_starts(navigator, starts), merge_starts(baseline, starts), metric
            )
            cells[-1].append(format_cell(metric, *estimate))
            records.append((navigator, baseline, start, metric, *estimate))
    _write_csv(directory / "gains.csv", ["navigator", "over", "start"], records)
    return format_section("Gains on the same episodes", columns, cells)


def format_cell(metric: str, value: float | None, low: float | None, high: float | None) -> str:
    """Return "value [low, high]", in metres or per cent."""
    scale, digits = (1, 2) if metric.startswith("d_") else (100, 1)
    numbers = [f"{scale * x:.{digits}f}" for x in (value, low, high) if x is not None]
    return "{} [{}, {}]".format(*numbers) if len(numbers) == 3 else "".join(numbers) or "-"


def format_section(title: str, columns: Sequence[tuple[str, str]], cells: list[list[str]]) -> str:
    """Return a Markdown table under `title`. Each row of `cells` starts with its label."""
    header = ["", *(f"`{metric}` {start}" for metric, start in columns)]
    lines = [f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *cells)]
    return "\n".join([f"## {title}", "", *lines, ""])


def _write_csv(path: Path, keys: list[str], records: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*keys, *VALUE_COLUMNS])
    writer.writerows([round(x, 4) if isinstance(x, float) else x for x in row] for row in records)
    write_atomically(path, text.getvalue().encode())
