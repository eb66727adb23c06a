"""`fexframe inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli.common import (
    Force,
    Jobs,
    LandmarkFile,
    OutputDirectoryOption,
    Overrides,
    Scans,
    UnitName,
    build_matching_options,
    open_runtime,
    print_summary_and_exit,
    print_table,
)


def register_commands(app: typer.Typer) -> None:
    app.command("inspect")(inspect_dataset)


def inspect_dataset(
    scans: Scans,
    out: OutputDirectoryOption = Path("inspection"),
    landmarks: LandmarkFile = None,
    scheme: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The landmark scheme: a name or a .toml file."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of ids and their labels.")
    ] = None,
    pictures: Annotated[
        int, typer.Option(min=0, help="The number of scans to render and check for a face.")
    ] = 48,
    unit: UnitName = None,
    overrides: Overrides = None,
    force: Force = False,
    jobs: Jobs = None,
) -> None:
    """Summarise scans: subjects, expressions, units, textures, landmarks and problems."""
    from fexframe.inspection import inspect_scans

    dataset = {"landmarks": landmarks, "scheme": scheme, "labels": labels}
    options = build_matching_options(overrides, unit=unit)
    options["dataset"] = dataset | options.get("dataset", {})
    with open_runtime(jobs) as runtime:
        result = inspect_scans(
            scans, out, pictures=pictures, force=force, runtime=runtime, **options
        )
    header, *rows = result.format_statistics()
    print_table(header, rows)
    for note in result.notes:
        print(f"note: {note}")
    print_summary_and_exit(f"Wrote {out / 'report.html'}", result.problems)
