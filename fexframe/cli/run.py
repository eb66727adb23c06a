"""`fexframe run`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli.common import (
    Force,
    Jobs,
    Overrides,
    open_runtime,
    print_summary_and_exit,
    print_table,
)

_BREAKDOWN_METRIC = re.compile(r"\.\D")  # such as within_10.nose_tip


def register_commands(app: typer.Typer) -> None:
    app.command("run")(run_study)


def run_study(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="DIR", help="[default: results/<the file's stem>]"),
    ] = None,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Validate, and count scans.")] = False,
    force: Force = False,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
    ] = None,
) -> None:
    """Run a study file: report.html, results.csv, and a config that reproduces it."""
    from fexframe.studies import runner

    if dry_run:
        workloads = runner.dry_run(study, overrides=overrides or ())
        rows = [(workload.variant, workload.scans, workload.to_match) for workload in workloads]
        print_table(["variant", "scans", "pending"], rows)
        return
    out = out or Path("results", study.stem)
    with open_runtime(jobs, scheduler) as runtime:
        result = runner.run(study, out, overrides=overrides or (), force=force, runtime=runtime)
    for note in result.notes:
        print(f"note: {note}")
    printed_rows = [
        (row.variant, row.metric, "not run" if row.value is None else f"{row.value:.4g}")
        for row in result.results
        if not _BREAKDOWN_METRIC.search(row.metric)
    ]
    print_table(["variant", "metric", "value"], printed_rows)
    if omitted_count := len(result.results) - len(printed_rows):
        print(f"{omitted_count} more rows are in {out / 'results.csv'}")
    if result.suspect_ids is not None:
        print(f"Suspect matches: {len(result.suspect_ids)}")
    print_summary_and_exit(f"Wrote {out / 'report.html'}", result.failures)
