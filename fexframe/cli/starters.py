"""`fexframe demo` and `init`."""

from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli.common import (
    Force,
    Jobs,
    OutputDirectoryOption,
    open_runtime,
    print_summary_and_exit,
)


def register_commands(app: typer.Typer) -> None:
    app.command("demo")(run_demo)
    app.command("init")(write_starter)


def run_demo(
    out: OutputDirectoryOption = Path("demo"), force: Force = False, jobs: Jobs = None
) -> None:
    """Run both papers' studies on built-in synthetic subjects."""
    from fexframe import demonstration

    with open_runtime(jobs) as runtime:
        results = demonstration.demo(out, force=force, runtime=runtime)
    failures = [failure for result in results.values() for failure in result.failures]
    print_summary_and_exit(f"Open {out / 'report.html'}", failures)


def write_starter(
    path: Annotated[Path, typer.Argument(metavar="FILE")] = Path("study.toml"),
    study: Annotated[str, typer.Option(help="expression or recognition.")] = "expression",
    force: Force = False,
) -> None:
    """Write a commented study file to start from."""
    from fexframe.studies import starters

    starters.init(path, study=study, force=force)
    print_summary_and_exit(f"Wrote {path}. Try: fexframe run {path} -o results")
