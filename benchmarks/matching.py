"""Matching accuracy on every kind of generated scan beside MeshMonk, and the status error rates.

    python benchmarks/matching.py TOOLS WORK [--first-person 50] [--first-avatar 4]

TOOLS contains `make_scans.py`, `make_hard_scans.py` and their scorers. WORK receives the scans and
MeshMonk's results, which later runs reuse, and `closeups/`: the worst lips and lids of each set.
The output is Markdown tables. The defaults select subjects that nothing was trained or tuned on.

MeshMonk runs on the first subjects of each set. It starts from the pose of fexframe's match, and
uses the same template and the same two steps. Only its registration is timed.
"""

# First, because it limits the numerical libraries to one thread.
from matching_methods import Metrics, format_table, run_python, time_match_command  # isort: skip

import argparse
import csv
import importlib
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
from matching_damage import generate_damaged_records
from matching_errors import GroundTruth, MatchError
from matching_peers import read_manifest, register_with_meshmonk, write_subset

import fexframe
from fexframe.geometry import fit_similarity
from fexframe.io.images import encode_image
from fexframe.matching import Match, MatchPlan, MatchSettings
from fexframe.matching.thumbnail import render_match_image
from fexframe.report.contact_sheet import build_contact_sheet

NO_COLOUR_OPTIONS = ("--no-colour", "--smooth", "4")
CLOSEUP_COUNT = 2
# These inputs are invalid however accurate the match is, so they are never false alarms.
INVALID_KINDS = ("half a face", "occluded mouth", "flipped texture", "wrong mouth landmarks")


@attrs.frozen
class ScanSet:
    """The generator's `options` for a set, its size, and the `metric_names` to print.

    Attributes:
        peer_subject_count: The number of subjects that MeshMonk registers.
        is_matched_alone: Also match each scan directly to the template.
        is_damaged: Also match damaged copies.
    """

    options: tuple[str, ...]
    subject_count: int
    peer_subject_count: int
    metric_names: tuple[str, ...]
    is_matched_alone: bool = False
    is_damaged: bool = False

    @property
    def is_hard(self) -> bool:
        return not self.options[0].startswith("--")

    @property
    def has_colour(self) -> bool:
        return "--no-colour" not in self.options


DENSE_METRICS = ("expression_mean_mm", "expression_moving_mm", "expression_lips_mm")
LID_METRICS = ("lid_gap_mm", "lid_gap_worst_mm")
SCAN_SETS = {
    "smiles": ScanSet(("smiles",), 16, 2, ("spot_mean_mm", "spot_moving_mm")),
    "creased": ScanSet(("creased",), 4, 1, DENSE_METRICS, is_damaged=True),
    "tasks": ScanSet(("tasks",), 4, 1, DENSE_METRICS + LID_METRICS, is_matched_alone=True),
    "avatars": ScanSet(("avatars",), 4, 1, DENSE_METRICS, is_matched_alone=True, is_damaged=True),
    "avatars-no-colour": ScanSet(("avatars", *NO_COLOUR_OPTIONS), 4, 1, DENSE_METRICS, True, True),
    "tasks-no-colour": ScanSet(
        ("tasks", *NO_COLOUR_OPTIONS), 4, 0, DENSE_METRICS + LID_METRICS, True, True
    ),
    "droop": ScanSet(("droop",), 6, 4, ("droop_found",)),
    "neutrals": ScanSet(("--emotions",), 30, 4, ("between_mm", "coverage", "lips_coverage")),
    "emotions": ScanSet(
        ("--levels", "4"), 5, 1, (*DENSE_METRICS, "surface_mm", "folded", "seconds", "times_faster")
    ),
}


@attrs.frozen
class StatusSample:
    """The status and true `error` of one match. `kind` is its damage or its matching strategy."""

    has_colour: bool
    kind: str
    is_flagged: bool
    error: MatchError


class SetBenchmark:
    """Generates, matches and scores the scan set `name`."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self._name, self._set, self._arguments = name, SCAN_SETS[name], arguments
        is_avatar_set = self._set.options[0] == "avatars"
        first_index = arguments.first_avatar if is_avatar_set else arguments.first_person
        subject_count = min(self._set.subject_count, arguments.people or self._set.subject_count)
        self._directory = arguments.work / f"{name}-{first_index}-{subject_count}"
        self._scans = self._directory / "scans"
        if not (self._scans / "manifest.csv").exists():
            shutil.rmtree(self._scans, ignore_errors=True)
            script = "make_hard_scans.py" if self._set.is_hard else "make_scans.py"
            selection = ["--skip", first_index, "--subjects", subject_count]
            kind, options = (
                self._set.options[: self._set.is_hard],
                self._set.options[self._set.is_hard :],
            )
            run_python(
                arguments.tools / script,
                *kind,
                self._scans,
                *selection,
                *options,
                LOKY_MAX_CPU_COUNT="1",
            )
        self._runtime = fexframe.Runtime(1, fexframe.Cache(arguments.work / "cache"))
        self._records = fexframe.create(
            "dataset", "scans", path=self._scans / "manifest.csv"
        ).records()
        self._plan = MatchPlan(self._records)
        rig = dict(np.load(importlib.import_module("score_matches").RIG))
        self._truth = GroundTruth(self._scans, rig, self._plan.template)
        self.samples: list[StatusSample] = []

    def run(self) -> list[list[str]]:
        """Return the set's rows of the accuracy table, and fill `samples`."""
        output_directory = self._directory / "fexframe"
        fexframe.match(self._records, output_directory, force=True, runtime=self._runtime)
        matches, errors = self._run_plan(self._plan, "undamaged")
        self._write_closeups(matches, errors)
        metrics, subset_metrics, peer_metrics = (
            self._score_matches(self._scans, output_directory),
            {},
            {},
        )
        peer_rows = read_manifest(
            self._scans, self._set.peer_subject_count * self._arguments.peer_scale
        )
        peer_matches = [matches[row["id"]] for row in peer_rows if row["id"] in matches]
        if peer_matches:
            subset_directory = write_subset(self._scans, peer_rows, self._directory / "subset")
            peer_directory, peer_seconds = self._run_meshmonk(peer_matches, "two-step")
            subset_metrics = self._score_matches(subset_directory, output_directory)
            peer_metrics = self._score_matches(subset_directory, peer_directory) | {
                "seconds": peer_seconds
            }
        columns = metrics, subset_metrics, peer_metrics
        if self._set.is_matched_alone:
            for column, fraction in zip(columns, self._match_alone(peer_matches), strict=False):
                column["eyes_right_alone"] = fraction
        if self._set.is_damaged:
            records = generate_damaged_records(list(matches.values()), self._set.has_colour)
            self._run_plan(MatchPlan(list(records)), None)
        if "seconds" in self._set.metric_names:
            with tempfile.TemporaryDirectory() as directory:
                rows = read_manifest(self._scans)
                metrics["seconds"] = time_match_command(self._scans, rows, Path(directory))
            if peer_matches:
                metrics["times_faster"] = peer_seconds / metrics["seconds"]
        names = ["scans", "missing", "crossed_mm", *self._set.metric_names, "eyes_right_alone"]
        return [
            [
                self._name,
                f"`{name}`",
                *(f"{column[name]:.3g}" if name in column else "" for column in columns),
            ]
            for name in names
            if name in metrics and (name != "missing" or metrics[name])
        ]

    def _match_alone(self, peer_matches: Sequence[Match]) -> list[float]:
        """Match each scan to the template; without colour, return the eye score of each column."""
        plan = MatchPlan(self._records, MatchSettings(strategy="one-step"))
        matches = self._run_plan(plan, "matched alone")[0]
        if self._set.has_colour:
            return []
        columns = [{scan_id: match.scan_vertices for scan_id, match in matches.items()}]
        if peer_matches:
            directory = self._run_meshmonk(peer_matches, "one-step")[0]
            ids = matches.keys() & {match.record.id for match in peer_matches}
            columns.append({scan_id: columns[0][scan_id] for scan_id in ids})
            columns.append(
                {
                    scan_id: fexframe.read_mesh(directory / f"{scan_id}.ply").vertices
                    for scan_id in ids
                }
            )
        return [self._score_eyes(vertices_by_id) for vertices_by_id in columns]

    def _run_plan(
        self, plan: MatchPlan, kind: str | None
    ) -> tuple[dict[str, Match], dict[str, MatchError]]:
        """Return matches and errors by id. With no `kind`, each record's damage is its kind."""
        matches = {
            result.record.id: result
            for result in plan.run(self._runtime)
            if isinstance(result, Match)
        }
        neutrals = {
            match.record.subject: match for match in matches.values() if match.record.is_neutral
        }
        errors = {}
        for scan_id, match in sorted(matches.items()):
            sample_kind, neutral = (
                kind or match.record.tags.get("damage"),
                neutrals.get(match.record.subject),
            )
            if sample_kind and neutral:
                errors[scan_id] = error = self._truth.measure_error(match, neutral)
                self.samples.append(
                    StatusSample(self._set.has_colour, sample_kind, bool(match.reason), error)
                )
                with (self._arguments.work / "status.csv").open("a", newline="") as file:
                    csv.writer(file).writerow(
                        [
                            self._name,
                            sample_kind,
                            scan_id,
                            *np.round(attrs.astuple(error), 2),
                            match.reason,
                        ]
                    )
        return matches, errors

    def _score_matches(self, scan_directory: Path, match_directory: Path) -> Metrics:
        scorer = importlib.import_module("score_hard")
        if self._set.is_hard:
            return scorer.score_hard(scan_directory, match_directory)
        paths = [match_directory / f"{row['id']}.ply" for row in read_manifest(scan_directory)]
        crossings = scorer.crossings(
            match_directory, [fexframe.read_mesh(path) for path in paths if path.exists()]
        )
        return scorer.score(scan_directory, match_directory) | {"crossed_mm": max(crossings)}

    def _score_eyes(self, vertices_by_id: dict[str, np.ndarray]) -> float:
        return float(
            np.mean([self._truth.compare_eye_states(*item) for item in vertices_by_id.items()])
        )

    def _run_meshmonk(self, matches: Sequence[Match], strategy: str) -> tuple[Path, float]:
        """Return the directory of MeshMonk's results, and its mean CPU seconds per scan."""
        directory, template = self._directory / f"meshmonk-{strategy}", self._plan.template
        directory.mkdir(exist_ok=True)
        # The scorer measures crossed lips only if these two files exist.
        fexframe.save_template(template, directory / "template.npz")
        (directory / "matches.csv").write_text("id,status\nall,ok\n")
        neutral_vertices: dict[str, np.ndarray] = {}
        durations = []
        for match in matches:
            record = match.record
            mesh_path, time_path = (
                directory / f"{record.id}{suffix}" for suffix in (".ply", ".seconds")
            )
            if not time_path.exists():
                vertices = neutral_vertices.get(record.subject, template.vertices)
                pose = fit_similarity(
                    vertices,
                    match.scan_vertices,
                    scale=None if vertices is template.vertices else 1,
                )
                source = fexframe.Mesh(pose(vertices), template.triangles)
                vertices, seconds = register_with_meshmonk(source, record.scan.mesh())
                fexframe.write_mesh(mesh_path, source.moved(vertices))
                time_path.write_text(str(seconds))
            if record.is_neutral and strategy == "two-step":
                neutral_vertices[record.subject] = fexframe.read_mesh(mesh_path).vertices
            durations.append(float(time_path.read_text()))
        return directory, float(np.mean(durations))

    def _write_closeups(self, matches: dict[str, Match], errors: dict[str, MatchError]) -> None:
        tiles = []
        for field in ("lips_mm", "lids_mm"):
            # Sets without a dense truth are ranked by the mean error, then by `contour_mm`.
            def get_sort_key(scan_id: str, field: str = field) -> tuple[float, ...]:
                error = errors[scan_id]
                return (
                    not matches[scan_id].record.is_neutral,
                    round(getattr(error, field), 2),
                    round(error.mean_mm, 2),
                    matches[scan_id].quality["contour_mm"],
                )

            for scan_id in sorted(errors, key=get_sort_key, reverse=True)[:CLOSEUP_COUNT]:
                match, error = matches[scan_id], errors[scan_id]
                caption = (
                    f"{scan_id}, worst {field}: mean {error.mean_mm:.1f}, "
                    f"lips {error.lips_mm:.1f}, lids {error.lids_mm:.1f}\n"
                    f"{match.reason or match.status}"
                )
                tiles.append(
                    (
                        render_match_image(self._plan.load_registered(match), 2),
                        caption,
                        bool(match.reason),
                    )
                )
        sheet = np.vstack(
            [
                build_contact_sheet(tiles[start : start + CLOSEUP_COUNT])
                for start in (0, len(tiles) - CLOSEUP_COUNT)
            ]
        )
        (self._arguments.work / "closeups" / f"{self._name}.png").write_bytes(
            encode_image(sheet, ".png")
        )


def format_status_table(samples: Sequence[StatusSample]) -> str:
    groups = defaultdict(list)
    for sample in samples:
        colour = "colour" if sample.has_colour else "no colour"
        for key in ((colour, sample.kind), (colour, "~all"), ("~all", "~all")):
            groups[key].append(sample)
    rows = []
    for key, group in sorted(groups.items()):
        inaccurate_flags = [sample.is_flagged for sample in group if sample.error.is_excessive]
        accurate_flags = [
            sample.is_flagged
            for sample in group
            if not sample.error.is_excessive and sample.kind not in INVALID_KINDS
        ]
        rates = [
            f"{sum(flags)} of {len(flags)} ({np.mean(flags):.0%})" if flags else ""
            for flags in (inaccurate_flags, accurate_flags)
        ]
        rows.append([*(label.removeprefix("~") for label in key), len(group), *rates])
    return format_table(["Scans", "Kind", "Matches", "Bad and flagged", "Good and flagged"], rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("tools", "work"):
        parser.add_argument(name, type=lambda text: Path(text).absolute(), metavar=name.upper())
    parser.add_argument("--sets", nargs="+", choices=SCAN_SETS, default=list(SCAN_SETS))
    parser.add_argument("--first-person", type=int, default=50, metavar="INDEX")
    parser.add_argument("--first-avatar", type=int, default=4, metavar="INDEX")
    parser.add_argument(
        "--people", type=int, metavar="N", help="use at most N subjects in each set"
    )
    parser.add_argument(
        "--peer-scale",
        type=int,
        default=1,
        metavar="K",
        help="run MeshMonk on K times as many subjects; 0 skips it",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    sys.path.append(str(arguments.tools))
    (arguments.work / "closeups").mkdir(parents=True, exist_ok=True)
    (arguments.work / "status.csv").write_text("set,kind,id,mean_mm,lips_mm,lids_mm,reason\n")
    header = ["Set", "Metric", "fexframe", "fexframe on MeshMonk's subset", "MeshMonk"]
    rows, samples = [], []
    for name in arguments.sets:
        benchmark = SetBenchmark(name, arguments)
        rows += (set_rows := benchmark.run())
        samples += benchmark.samples
        print(*set_rows, sep="\n", file=sys.stderr, flush=True)
    print(format_table(header, rows), format_status_table(samples), sep="\n\n")


if __name__ == "__main__":
    main()
