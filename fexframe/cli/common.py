"""Options, progress bars and output functions that the commands share."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from fexframe.errors import ConfigError

if TYPE_CHECKING:
    from fexframe.workers import Runtime

Scans = Annotated[
    Path,
    typer.Argument(metavar="SCANS", help="A scan, a directory, a database's root or a manifest."),
]
OutputDirectoryOption = Annotated[
    Path, typer.Option("--out", "-o", metavar="DIR", help="The output directory.")
]
OutputFileOption = Annotated[
    Path, typer.Option("--out", "-o", metavar="FILE", help="The output file.")
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Replace output files that are edited or not from fexframe."),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", help="Worker processes.  [default: one for each core]")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting; may be repeated."),
]
MatcherName = Annotated[str | None, typer.Option(metavar="NAME", help="[default: flow]")]
LandmarkerName = Annotated[str | None, typer.Option(metavar="NAME", help="[default: cascade]")]
TemplateFile = Annotated[
    Path | None,
    typer.Option(
        metavar="MESH", help="A stored template, or a mesh with a landmark file of the same stem."
    ),
]
UnitName = Annotated[
    str | None,
    typer.Option(metavar="mm|cm|in|m", help="The scans' unit.  [default: inferred from size]"),
]
PlacedOn = Annotated[
    str | None,
    typer.Option(
        metavar="ID", help="The scan that the points were placed on.  [default: template]"
    ),
]
LandmarkFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Landmarks that replace the detected ones.")
]

_MAX_PRINTED_FAILURES = 20


class FastStartGroup(TyperGroup):
    """Sets a default for --help, so that Typer does not import pydantic to validate it."""

    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):
            option.default = False
        return option


def build_matching_options(
    overrides: Iterable[str] | None, landmarks: Path | None = None, **options: object
) -> dict[str, Any]:
    """Return `landmarks` and the `options` that are not None, updated by `overrides`."""
    from fexframe.config import Config

    options["dataset"] = landmarks and {"landmarks": landmarks}
    specified_options = {key: value for key, value in options.items() if value is not None}
    return dict(Config(specified_options).apply_overrides(overrides or ()).tables)


def parse_dataset_options(overrides: Iterable[str] | None, **options: object) -> dict[str, Any]:
    """Return the `options` that are not None, updated by `--set dataset.KEY=VALUE` `overrides`."""
    tables = build_matching_options(overrides)
    dataset = {key: value for key, value in options.items() if value is not None}
    dataset |= tables.pop("dataset", {})
    if tables:
        raise ConfigError(f"this command takes only --set dataset.KEY=VALUE, not '{min(tables)}'")
    return dataset


@contextlib.contextmanager
def open_runtime(jobs: int | None, scheduler: str | None = None) -> Iterator[Runtime]:
    """Yield a runtime of `jobs` and `scheduler` that prints progress to standard error."""
    from rich import progress
    from rich.console import Console

    from fexframe.workers import Runtime

    console = Console(stderr=True)
    progress_bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    task_ids: dict[str, progress.TaskID] = {}

    def report_progress(label: str, completed_count: int, total: int) -> None:
        if label not in task_ids:
            task_ids[label] = progress_bars.add_task(label, total=total)
        elif completed_count == 0:
            progress_bars.reset(task_ids[label], total=total)
        progress_bars.update(task_ids[label], completed=completed_count)
        # Without a terminal, print one line for every 10%.
        if (
            progress_bars.disable
            and completed_count
            and 10 * completed_count // total > 10 * (completed_count - 1) // total
        ):
            remaining_seconds = progress_bars.tasks[task_ids[label]].time_remaining
            print(
                f"{label} {completed_count}/{total}"
                + (f", {remaining_seconds:.0f} s remaining" if remaining_seconds else ""),
                file=sys.stderr,
            )

    with contextlib.nullcontext() if progress_bars.disable else progress_bars:
        yield Runtime(jobs, progress=report_progress, scheduler=scheduler)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `header` and `rows` in aligned columns, without truncation."""
    lines = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths, strict=False)).rstrip())


def print_summary_and_exit(summary: str, failures: Sequence[str] = ()) -> None:
    """Print `failures` and `summary`, and exit with 1 if there is a failure."""
    for failure in failures[:_MAX_PRINTED_FAILURES]:
        print(f"failed: {failure}", file=sys.stderr)
    if len(failures) > _MAX_PRINTED_FAILURES:
        print(f"... and {len(failures) - _MAX_PRINTED_FAILURES} more", file=sys.stderr)
    print(summary)
    if failures:
        raise typer.Exit(1)
