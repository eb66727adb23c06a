"""`fexframe export`."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from fexframe.cli.common import Force, OutputFileOption, UnitName, print_summary_and_exit


def register_commands(app: typer.Typer) -> None:
    app.command("export")(export_points)


def export_points(
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE", help="A match's output directory, or a landmark file."),
    ],
    out: OutputFileOption,
    shapes: Annotated[
        bool, typer.Option("--shapes", help="Every vertex, not only the landmarks.")
    ] = False,
    aligned: Annotated[
        bool,
        typer.Option("--aligned", help="Upright, in mm, with each subject's skull held still."),
    ] = False,
    unit: UnitName = None,
    own_units: Annotated[
        bool, typer.Option("--own-units", help="Do not convert differing units to mm.")
    ] = False,
    force: Force = False,
) -> None:
    """Write landmarks or registered shapes as .tps, for geomorph, or as .csv."""
    from fexframe.morphometrics import point_export

    result = point_export.export(
        source,
        out,
        shapes=shapes,
        aligned=aligned,
        unit=cast(Any, unit or "auto"),
        own_units=own_units,
        force=force,
    )
    for note in result.notes:
        print(f"note: {note}")
    print_summary_and_exit(
        f"Wrote the {'shapes' if shapes else 'landmarks'} of {len(result.ids)} faces to {out}"
    )
