"""`fexframe model build`, `sample` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli import common

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model's file, or the directory that a run wrote.")
]
ModeCount = Annotated[
    int | None,
    typer.Option(metavar="N", help="Keep this many modes of each kind and of each expression."),
]
Obj = Annotated[bool, typer.Option("--obj", help="Write OBJ meshes, not PLY.")]


def register_commands(app: typer.Typer) -> None:
    group = typer.Typer(help="Build and use a morphable model.", no_args_is_help=True)
    group.command("build")(build_morphable_model)
    group.command("sample")(sample_model)
    group.command("export")(export_modes)
    app.add_typer(group, name="model")


def build_morphable_model(
    scans: common.Scans,
    out: common.OutputFileOption,
    matcher: common.MatcherName = None,
    landmarker: common.LandmarkerName = None,
    template: common.TemplateFile = None,
    landmarks: common.LandmarkFile = None,
    unit: common.UnitName = None,
    overrides: common.Overrides = None,
    force: common.Force = False,
    jobs: common.Jobs = None,
) -> None:
    """Build a model of identity and expression from raw or matched scans."""
    from fexframe.shape_models.building import build_model

    options = common.build_matching_options(
        overrides,
        matcher=matcher,
        landmarker=landmarker,
        template=template,
        landmarks=landmarks,
        unit=unit,
    )
    with common.open_runtime(jobs) as runtime:
        result = build_model(scans, out, force=force, runtime=runtime, **options)
    model = result.model
    common.print_summary_and_exit(
        f"Wrote {out}: {len(model.identity)} identity modes from {result.subject_count} subjects; "
        f"{len(model.expression)} global and {len(model.groupwise)} group-wise modes "
        f"from {result.scan_count} scans of {len(model.expressions)} expressions",
        result.failures,
    )


def sample_model(
    model: ModelFile,
    out: common.OutputDirectoryOption,
    count: Annotated[int, typer.Option("--count", "-n", help="The number of subjects.")] = 10,
    expression: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated.  [default: all]")
    ] = None,
    modes: ModeCount = None,
    seed: int = 0,
    obj: Obj = False,
    force: common.Force = False,
) -> None:
    """Write randomly sampled subjects, neutral and with expressions."""
    from fexframe.shape_models.mesh_export import sample_faces

    paths = sample_faces(
        model,
        out,
        count=count,
        expressions=expression or (),
        modes=modes,
        seed=seed,
        mesh_format="obj" if obj else "ply",
        force=force,
    )
    common.print_summary_and_exit(f"Wrote {len(paths)} meshes and {out / 'samples.csv'}")


def export_modes(
    model: ModelFile,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="PATH", help="A .glb file, or a directory.")
    ],
    modes: ModeCount = None,
    deviations: Annotated[float, typer.Option(help="The size of each mode, in SDs.")] = 1.0,
    obj: Obj = False,
    force: common.Force = False,
) -> None:
    """Write the average face and its modes, as glTF morph targets or as meshes."""
    from fexframe.shape_models.mesh_export import export_model

    target_count = export_model(
        model,
        out,
        modes=modes,
        deviations=deviations,
        mesh_format="obj" if obj else "ply",
        force=force,
    )
    common.print_summary_and_exit(
        f"Wrote {out}: the average face, and {target_count} modes and mean expressions"
    )
