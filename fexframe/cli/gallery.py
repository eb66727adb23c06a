"""`fexframe enroll`, `identify`, `verify` and `gallery`."""

import json
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from fexframe.cli.common import (
    Force,
    Jobs,
    LandmarkFile,
    MatcherName,
    OutputFileOption,
    Overrides,
    Scans,
    UnitName,
    build_matching_options,
    open_runtime,
    print_summary_and_exit,
    print_table,
)

GalleryDirectory = Annotated[
    Path, typer.Option("--gallery", "-g", metavar="GALLERY", help="The gallery's directory.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Photos = Annotated[
    Path, typer.Argument(metavar="PHOTOS", help="A table of path and subject, or a directory.")
]


def register_commands(app: typer.Typer) -> None:
    app.command("enroll")(enroll_subjects)
    app.command("identify")(identify_photos)
    app.command("verify")(verify_photo)
    gallery = typer.Typer(
        help="List, calibrate or remove a gallery's subjects.", no_args_is_help=True
    )
    gallery.command("list")(list_subjects)
    gallery.command("remove")(remove_subjects)
    gallery.command("calibrate")(calibrate_gallery)
    gallery.command("reference")(export_reference)
    app.add_typer(gallery, name="gallery")


def enroll_subjects(
    scans: Scans,
    gallery: GalleryDirectory,
    subject: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name, if SCANS is one subject.")
    ] = None,
    matcher: MatcherName = None,
    landmarks: LandmarkFile = None,
    unit: UnitName = None,
    overrides: Overrides = None,
    jobs: Jobs = None,
) -> None:
    """Add subjects to a gallery, each from one neutral scan or photograph."""
    from fexframe import gallery as api

    options = build_matching_options(overrides, matcher=matcher, landmarks=landmarks, unit=unit)
    with open_runtime(jobs) as runtime:
        result = api.enroll(scans, gallery, subject=subject, runtime=runtime, **options)
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    _print_summary(f"Subjects enrolled in {gallery}", result.subjects, result.failures)


def identify_photos(
    photos: Annotated[list[str], typer.Argument(metavar="PHOTO...", help="Images or directories.")],
    gallery: GalleryDirectory,
    top: Annotated[int, typer.Option(help="The number of candidates to list.")] = 5,
    strangers: Annotated[
        float, typer.Option(help="The maximum false positive identification rate.")
    ] = 0.05,
    as_json: AsJson = False,
    jobs: Jobs = None,
) -> None:
    """Identify the subject of each photograph, or reject it as not enrolled."""
    import attrs

    from fexframe import gallery as api
    from fexframe.workers import Runtime

    results = api.identify(photos, gallery, top=top, strangers=strangers, runtime=Runtime(jobs))
    if as_json:
        entries = [
            attrs.asdict(result, filter=lambda field, value: field.name != "error" or bool(value))
            for result in results
        ]
        print(json.dumps(entries, indent=2))
    else:
        rows = [
            (
                result.photo,
                result.match or ("failed" if result.error else "not enrolled"),
                ", ".join(f"{item.subject} {item.score:.2f}" for item in result.candidates),
            )
            for result in results
        ]
        print_table(["photo", "match", "candidates"], rows)
    for result in results:
        if result.error:
            print(f"failed: {result.photo}: {result.error}", file=sys.stderr)
    raise typer.Exit(int(any(result.error for result in results)))


def verify_photo(
    photo: Annotated[str, typer.Argument(metavar="PHOTO")],
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="The claimed identity.")],
    gallery: GalleryDirectory,
    far: Annotated[float, typer.Option(help="The false-accept rate, as a fraction.")] = 0.001,
    as_json: AsJson = False,
) -> None:
    """Accept or reject a claimed identity. The exit status is 0 for either decision."""
    import attrs

    from fexframe import gallery as api

    result = api.verify(photo, subject, gallery, far=far)
    text = (
        f"{'accepted' if result.accepted else 'rejected'}: score {result.score:.2f}, threshold "
        f"{result.threshold:.2f} for {100 * far:g}% false accepts, from {result.pairs:,} pairs"
    )
    print(json.dumps(attrs.asdict(result), indent=2) if as_json else text)


def list_subjects(gallery: GalleryDirectory) -> None:
    """List each subject's stored data."""
    from fexframe.gallery import Gallery

    rows = [
        (
            entry.subject,
            len(entry.enrolled),
            sum(map(len, entry.enrolled.values())),
            len(entry.photographs),
        )
        for entry in Gallery(gallery).people()
    ]
    print_table(["subject", "enrolments", "images", "calibration photographs"], rows)


def remove_subjects(
    subjects: Annotated[list[str], typer.Argument(metavar="SUBJECT...")], gallery: GalleryDirectory
) -> None:
    """Delete subjects and all data derived from them."""
    from fexframe.gallery import Gallery

    Gallery(gallery).remove(*subjects)
    print(f"Removed {', '.join(subjects)}")


def calibrate_gallery(photos: Photos, gallery: GalleryDirectory, jobs: Jobs = None) -> None:
    """Add labelled photographs, on which thresholds are set."""
    from fexframe import gallery as api

    with open_runtime(jobs) as runtime:
        result = api.calibrate(photos, gallery, runtime=runtime)
    _print_summary("Subjects whose photographs were added", result.subjects, result.failures)


def export_reference(
    gallery: GalleryDirectory, out: OutputFileOption, force: Force = False
) -> None:
    """Write a calibrated gallery's average and impostor scores as a reference file."""
    from fexframe.gallery import write_reference

    write_reference(gallery, out, force=force)
    print(f"Wrote {out}")


def _print_summary(title: str, subjects: Sequence[str], failures: Sequence[str]) -> None:
    if subjects:
        print(f"Subjects: {textwrap.shorten(', '.join(subjects), 400, placeholder=' ...')}")
    print_summary_and_exit(f"{title}: {len(subjects)}", failures)
