"""`init`: writes a commented study file."""

import os
from pathlib import Path

from fexframe.errors import FexframeError
from fexframe.io.outputs import OutputConflictError, OutputFile
from fexframe.studies.runner import load_study_class


def init(
    path: str | Path = "study.toml", *, study: str = "expression", force: bool = False
) -> Path:
    """Write the starter file of `study` to `path`, and return that path.

    The file is commented, and runs unchanged on synthetic data. `force` replaces an existing file.
    """
    path = Path(path)
    if (starter := load_study_class(study).starter) is None:
        raise FexframeError(f"the study '{study}' has no starter file")
    if os.path.lexists(path) and not force:
        raise OutputConflictError(f"{path} already exists", "replace it", "name")
    OutputFile(path, force=force).write_files({path.name: starter.read_bytes()})
    return path
