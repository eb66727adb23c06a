"""Loading and saving morphable models."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fexframe.data import Basis
from fexframe.data.model import MorphableModel
from fexframe.errors import FexframeError
from fexframe.io.archive import Format
from fexframe.io.files import write_file
from fexframe.io.templates import deserialise_template, serialise_template

MODEL_FORMAT = Format("morphable model", 1)
MODEL_FILE = "model.npz"

_BASIS_NAMES = ("identity", "expression", "groupwise")


def encode_model(model: MorphableModel) -> bytes:
    """Return the file content of `model`. Components are stored as float32."""
    content: dict[str, Any] = {
        "template": serialise_template(model.template),
        "movements": list(model.movements.items()),
        "notes": model.notes,
    }
    for name in _BASIS_NAMES:
        basis = getattr(model, name)
        content[name] = attrs.asdict(basis) | {"components": basis.components.astype(np.float32)}
    return MODEL_FORMAT.encode(content)


def save_model(model: MorphableModel, path: str | Path) -> None:
    """Write `model` to the .npz file `path`."""
    write_file(Path(path), encode_model(model))


def load_model(path: str | Path) -> MorphableModel:
    """Return the model at `path`: a .npz file, or an output directory that has `model.npz`."""
    path = Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)
    content = MODEL_FORMAT.read(path)
    try:
        bases = {name: _deserialise_basis(**content[name]) for name in _BASIS_NAMES}
        template, notes = deserialise_template(content["template"]), tuple(content["notes"])
        movements = dict(content["movements"])
    except (KeyError, TypeError, ValueError) as error:
        raise FexframeError(f"{path} is damaged: invalid model entry ({error})") from error
    return MorphableModel(template, movements=movements, notes=notes, **bases)


def _deserialise_basis(origin: Any, components: Any, variances: Any, groups: Any) -> Basis:
    return Basis(origin, np.asarray(components, np.float64), variances, tuple(groups))
