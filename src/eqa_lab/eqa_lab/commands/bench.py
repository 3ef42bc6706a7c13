"""`eqa bench`."""

from pathlib import Path

import click

from eqa_lab.commands import options


@click.command()
@click.argument("name", required=False)
@click.option(
    "--home", type=click.Path(exists=True, path_type=Path), help="The .sh3d file for `import`."
)
@options.weights
@options.device
@options.as_json
def bench(
    name: str | None, home: Path | None, weights: Path | None, device: str, as_json: bool
) -> None:
    """Run benchmark NAME, or all, against a peer implementation or a budget.

    The names are render, house3d, mujoco, house, meshes, import, gym, perception, sensors,
    decision, pretrained, photo, eval, compare, map, parser, ask, footage, recordings, video, ros
    and web.
    """
    from eqa_lab.bench.registry import run_benchmarks
    from eqa_lab.bench.timing import BenchmarkConfig

    rows = run_benchmarks(name, BenchmarkConfig(weights, device, home))
    lines = [
        f"{row.name:<54}{row.ours:>9.4g} {row.unit:<9}"
        + (f"{row.ratio:>6.1f}x {row.peer_name} ({row.peer:.4g})" if row.peer else "")
        + (f" budget {row.budget:.5g}" if row.budget else "")
        for row in rows
    ]
    options.print_result({"rows": [row._asdict() for row in rows]}, lines, as_json)
