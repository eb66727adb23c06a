"""Measures paper B's enrolment of neutral scans: the CPU time of each step, and the ICP error.

python benchmarks/enrolment.py SCANS [--paper] [--subdivisions N]
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fexframe.components.factory import create
from fexframe.data import Face, Mesh, Registered
from fexframe.geometry.frames import normalise_pose
from fexframe.io.templates import load_template
from fexframe.studies.head_quality import head_quality


def main(scans: Path, paper: bool, subdivisions: int) -> None:
    template = load_template(subdivisions=subdivisions)
    source = Registered.of_template(template)
    seconds_by_step, errors_by_step = defaultdict(list), defaultdict(list)

    def time_step(name: str, step: Callable[..., Any], *inputs: object) -> Any:
        start = time.process_time()
        result = step(*inputs)
        seconds_by_step[name].append(time.process_time() - start)
        return result

    landmarker = "profile" if paper else "cascade"
    for record in create("dataset", "scans", path=scans).records():
        if not record.is_neutral:
            continue
        mesh: Mesh = record.scan.mesh()
        for name in ("crop", "despike", "fill-holes", "bilateral") if paper else ():
            mesh = time_step(name, create("preprocessor", name).clean, mesh)
        landmarks = time_step(landmarker, create("landmarker", landmarker).locate, mesh)
        face = normalise_pose(Face(mesh, landmarks), template.face.landmarks)[0]
        for passes in (1, 2):
            name = f"tps, passes = {passes}"
            head = time_step(name, create("matcher", "tps", passes=passes).match, source, face)
            errors_by_step[name].append(head_quality(head, head.mesh).icp_mm)

    for name, seconds in seconds_by_step.items():
        line = f"{name:16} {1000 * np.median(seconds):6.0f} CPU ms"
        if errors := errors_by_step.get(name):
            line += f"  ICP error {np.mean(errors):.2f} mm, maximum {max(errors):.2f}"
        print(line)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("--paper", action="store_true", help="preprocess, and use `profile`")
    parser.add_argument("--subdivisions", type=int, default=0)
    main(**vars(parser.parse_args()))
