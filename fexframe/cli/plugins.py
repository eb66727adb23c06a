"""`fexframe plugins`."""

import shlex
import sys
import textwrap
from typing import Annotated, Any

import typer

from fexframe.cli.common import FastStartGroup, Force, OutputDirectoryOption, Overrides, print_table

Name = Annotated[str, typer.Argument(metavar="NAME", help="NAME, KIND/NAME or my_file.py:MyClass.")]


class _DefaultShowGroup(FastStartGroup):
    """`plugins NAME` is short for `plugins show NAME`."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        return super().resolve_command(ctx, args if args[0] in self.commands else ["show", *args])


def register_commands(app: typer.Typer) -> None:
    plugins = typer.Typer(cls=_DefaultShowGroup)
    plugins.callback(invoke_without_command=True)(list_by_default)
    plugins.command("list")(list_components)
    plugins.command("show")(show_component)
    plugins.command("new")(create_plugin)
    plugins.command("check")(check_component)
    app.add_typer(plugins, name="plugins")


def list_by_default(context: typer.Context) -> None:
    """List the installed components; show, create or check one."""
    if context.invoked_subcommand is None:
        _print_components(None)


def list_components(
    kind: Annotated[str | None, typer.Argument(metavar="[KIND]", help="Only this kind.")] = None,
) -> None:
    """List the installed components."""
    from fexframe.kinds import PLURALS
    from fexframe.registry.discovery import check_kind

    if kind:
        check_kind(kind := {plural: name for name, plural in PLURALS.items()}.get(kind, kind))
    _print_components(kind)


def show_component(name: Name) -> None:
    """Show a component's options, or list one KIND. The word `show` is optional."""
    from fexframe.components import reference
    from fexframe.kinds import PLURALS
    from fexframe.registry.discovery import load_class

    if kinds := [kind for kind, plural in PLURALS.items() if name in (kind, plural)]:
        _print_components(kinds[0])
        return
    kind, use = reference.resolve_component_name(name)
    cls = load_class(kind, use)
    options = reference.list_options(cls)
    heading = "Options:" if options else "No options."
    print(f"{kind} {use}", reference.get_description(cls), heading, sep="\n\n")
    for option in options:
        default = f"  [{option.default}]" if option.default else ""
        print(f"  {option.key}: {option.type_description}{default}")
        for line in textwrap.wrap(option.doc, 90):
            print(f"      {line}")


def create_plugin(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="Such as matcher or descriptor.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name in a config.")],
    out: OutputDirectoryOption,
    force: Force = False,
) -> None:
    """Write a package that contains a working plugin and its test."""
    from fexframe.scaffold import new_plugin

    for path in new_plugin(kind, name, out, force=force):
        print(f"Wrote {path}")
    print(f"Next: pip install -e {shlex.quote(str(out.absolute()))}")
    print(f"      fexframe plugins check {kind}/{name}")


def check_component(
    name: Name,
    overrides: Overrides = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="CHECK", help="A check that does not apply; may be repeated."),
    ] = None,
) -> None:
    """Check a component's contract on synthetic subjects. The exit status is 1 unless it passes."""
    from fexframe import testing
    from fexframe.components.reference import resolve_component_name
    from fexframe.config import Config

    kind, use = resolve_component_name(name)
    report = testing.check(
        kind, Config({"use": use}).apply_overrides(overrides or ()).tables, skip or ()
    )
    print_table(
        ["check", "status", "detail"],
        [(result.check, result.status, result.detail) for result in report.results],
    )
    print(f"{kind} {use}: {report.summary}")
    raise typer.Exit(0 if report.passed else 1)


def _print_components(kind: str | None) -> None:
    from fexframe.components.reference import list_components
    from fexframe.registry.discovery import get_registry

    rows = [
        (entry.kind, entry.component.name, entry.owner, entry.component.summary)
        for entry in list_components(kind)
    ]
    print_table(["kind", "name", "owner", "summary"], rows)
    for message in get_registry().diagnostics:
        print(f"warning: {message}", file=sys.stderr)
