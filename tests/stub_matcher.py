"""A trivial matcher that logs its calls, and crashes or blocks if a marker file exists."""

import os
import signal
import time
from pathlib import Path

import attrs

from fexframe.data import Registered


@attrs.frozen
class StubMatcher:
    marker_directory: str
    offset: float = 0.0

    def match(self, source, target):
        vertex_count, directory = len(source.vertices), Path(self.marker_directory)
        scan_index = len(target.mesh.vertices) - vertex_count  # scan n has n extra vertices
        with (directory / "calls").open("a") as log:
            log.write(f"{scan_index} {os.getpid()}\n")
        if (directory / f"crash{scan_index}").exists():
            os.kill(os.getpid(), signal.SIGSEGV)
        while (directory / f"block{scan_index}").exists():
            time.sleep(0.05)
        vertices = target.mesh.vertices[:vertex_count] + self.offset
        return Registered(source.template, target, vertices, source.supported)
