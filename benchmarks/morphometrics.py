"""Compares the morphometrics study with R's vegan::adonis2, and measures its error rates.

    python benchmarks/morphometrics.py [--scans 1000] [--permutations 999] [--peer-permutations 999]
                                       [--shuffles 1000]

The scans are matches of synthetic subjects. Every second subject has a 1 mm swelling of the left
cheek. The comparison needs `Rscript` with the package vegan. All times are CPU times on one thread.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import fexframe
from fexframe.data import Mesh
from fexframe.geometry import lengths, vertex_normals
from fexframe.io.tables import write_table
from fexframe.morphometrics import build_atlas
from fexframe.stats.anova import run_procrustes_anova
from fexframe.stats.procrustes import superimpose_shapes
from fexframe_plugins.datasets.people.identity_shape import sample_identity_shape

TEMPLATE = fexframe.load_template()
FACE_MASK = build_atlas(TEMPLATE).regions["face"]
CHEEK_MASK = lengths(TEMPLATE.vertices - TEMPLATE.vertices[TEMPLATE.feature_points["5.1"]]) < 20
SWELLING = vertex_normals(TEMPLATE.vertices, TEMPLATE.triangles) * CHEEK_MASK[:, None]
R_PROGRAM = """
arguments <- commandArgs(TRUE); count <- as.integer(arguments[2])
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
values <- matrix(values, nrow = count, byrow = TRUE)
columns <- data.frame(age = values[, 1], group = factor(values[, 2]))
loadNamespace("vegan") -> ignored
times <- system.time(table <- vegan::adonis2(dist(values[, -(1:2)]) ~ age + group, columns,
                                             permutations = as.integer(arguments[3]), by = "terms"))
cat(sprintf("%.17g", c(times[1] + times[2], t(table[1:2, c("SumOfSqs", "R2", "F")]))))
"""


def generate_shapes(count: int, rng: np.random.Generator) -> np.ndarray:
    shapes = np.array([sample_identity_shape(TEMPLATE, rng) for _ in range(count)])
    return shapes + rng.normal(0, 0.2, shapes.shape)


def superimpose_faces(shapes: np.ndarray) -> np.ndarray:
    return superimpose_shapes(shapes[:, FACE_MASK], TEMPLATE.vertices[FACE_MASK])


def compare_with_adonis(shapes, terms, arguments, directory: Path) -> None:
    coordinates, count = superimpose_faces(shapes), len(shapes)
    start = time.process_time()
    rows = run_procrustes_anova(
        coordinates, terms, np.arange(count), permutation_count=arguments.permutations
    )
    print(f"ANOVA, {arguments.permutations} permutations: {time.process_time() - start:.1f} s")
    is_significant, is_displaced = rows[1].test.point_p_corrected <= 0.05, CHEEK_MASK[FACE_MASK]
    print(
        f"significant: {is_significant[is_displaced].sum()} of {is_displaced.sum()} "
        "swollen vertices, "
        f"{is_significant[~is_displaced].sum()} of {np.sum(~is_displaced)} others"
    )
    np.hstack([*terms.values(), coordinates.reshape(count, -1)]).tofile(path := directory / "y.bin")
    command = ["Rscript", "-e", R_PROGRAM, path, str(count), str(arguments.peer_permutations)]
    seconds, *expected = map(float, subprocess.check_output(command, text=True).split())
    actual = [value for row in rows[:2] for value in (row.ss, row.r2, row.f)]
    print(f"adonis2, {arguments.peer_permutations} permutations: {seconds:.1f} s")
    print(f"relative difference of SS, R2, F: {np.abs(np.divide(actual, expected) - 1).max():.0e}")


def measure_study(shapes, terms, permutation_count: int, directory: Path) -> None:
    (scans := directory / "scans").mkdir()
    rows = []
    for index, (shape, (age,), (group,)) in enumerate(zip(shapes, *terms.values(), strict=True)):
        fexframe.write_mesh(scans / f"s{index}.ply", Mesh(shape, TEMPLATE.triangles))
        rows.append([f"s{index}", f"s{index}", "neutral", "ok", "synthetic", age, group])
    write_table(
        scans / "matches.csv",
        ["id", "subject", "expression", "status", "data", "age", "group"],
        rows,
    )
    fexframe.save_template(TEMPLATE, scans / "template.npz")
    (config := directory / "study.toml").write_text(
        'study = "morphometrics"\ndataset.path = "scans"\nterms = ["group"]\ncovariates = ["age"]\n'
        f"permutations = {permutation_count}\n"
    )
    command = [sys.executable, "-m", "fexframe", "run", config, "-o", directory / "results"]
    subprocess.run(command, check=True, capture_output=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"fexframe run: {usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")


def measure_error_rates(shuffle_count: int, rng: np.random.Generator) -> None:
    coordinates, rejections = superimpose_faces(generate_shapes(30, rng)), []
    age = rng.uniform(20, 70, (30, 1))
    for seed in range(shuffle_count):
        terms = {"age": age, "group": rng.permutation(30)[:, None] % 2 * 1.0}
        rows = run_procrustes_anova(
            coordinates, terms, np.arange(30), permutation_count=19, seed=seed
        )
        rejections.append([rows[1].p <= 0.05, rows[1].test.point_p_corrected.min() <= 0.05])
    test_rate, map_rate = np.mean(rejections, axis=0)
    print(
        f"{shuffle_count} shuffles of 30 subjects: {test_rate:.1%} of tests, {map_rate:.1%} of maps"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    defaults = {"scans": 1000, "permutations": 999, "peer-permutations": 999, "shuffles": 1000}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    count = arguments.scans
    terms = {"age": rng.uniform(20, 70, (count, 1)), "group": np.arange(count)[:, None] % 2 * 1.0}
    with threadpool_limits(1), tempfile.TemporaryDirectory() as directory:
        shapes = generate_shapes(count, rng)
        shapes[1::2] += SWELLING
        measure_study(shapes, terms, arguments.permutations, Path(directory))
        if arguments.peer_permutations:
            compare_with_adonis(shapes, terms, arguments, Path(directory))
        if arguments.shuffles:
            measure_error_rates(arguments.shuffles, rng)


if __name__ == "__main__":
    main()
