"""`demo`: runs the starter studies unchanged, and measures one of their subjects."""

from pathlib import Path

import attrs

from fexframe.components.factory import create
from fexframe.config import Config
from fexframe.io.legacy_outputs import adopt_report
from fexframe.io.outputs import OutputDirectory
from fexframe.morphometrics.measuring.batch import measure
from fexframe.report.page import ImageGrid, Link, Report, Section, Table
from fexframe.studies.results import StudyResult
from fexframe.studies.runner import check_study_outputs, load_study_class, run
from fexframe.workers import Runtime

_TITLE = "fexframe demo"
_MEASURED_SUBJECT_COUNT = 3
_STUDY_NAMES = ("expression", "recognition")


def demo(
    out: str | Path, *, force: bool = False, runtime: Runtime | None = None
) -> dict[str, StudyResult]:
    """Run both papers' studies on synthetic subjects, and return each result by study name.

    Args:
        out: The output directory. It gets one subdirectory for each study, one of
            `measurements`, and a joint report.
        force: Replace files in `out` that were edited, or that fexframe did not write.
        runtime: The workers, the cache and the progress callback.
    """
    studies = {name: load_study_class(name) for name in _STUDY_NAMES}
    with OutputDirectory(out, "demo", force=force) as output:
        adopt_report(output, _TITLE)
        output.check_files(["report.html"])
        for name in _STUDY_NAMES:
            with OutputDirectory(Path(out, name), "run", force=force) as study_output:
                check_study_outputs(study_output, studies[name])
        results = {
            name: run(
                Config.from_file(starter).tables,
                Path(out, name),
                overrides=["show_participants=true"],  # the participants are synthetic
                force=force,
                runtime=runtime,
            )
            for name in _STUDY_NAMES
            if (starter := studies[name].starter)
        }
        movement = _measure_movement(Path(out), force, runtime)
        output.write_files({"report.html": _render_page(results, movement)})
    return results


def _measure_movement(out: Path, force: bool, runtime: Runtime | None) -> Section:
    """Measure the first subjects of the expression study, whose matches are cached."""
    dataset = create("dataset", "people", subjects=_MEASURED_SUBJECT_COUNT)
    result = measure(dataset, out / "measurements", force=force, runtime=runtime)
    text = "The distance that the skin moved from the neutral scan, with the skull held still."
    link = Link("All maps and measurements of these subjects", "measurements/report.html")
    return Section(
        "Measurements: movement", [text, ImageGrid(result.previews), Table([], [[link]])]
    )


def _render_page(results: dict[str, StudyResult], movement: Section) -> bytes | str:
    notes = dict.fromkeys(note for result in results.values() for note in result.notes)
    sections = [
        attrs.evolve(section, title=f"{name.capitalize()}: {section.title.lower()}")
        for name, result in results.items()
        for section in result.sections
    ]
    return Report(_TITLE, list(notes), [movement, *sections]).render_files()["report.html"]
