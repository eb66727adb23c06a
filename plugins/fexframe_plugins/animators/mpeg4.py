"""Implements paper B's animator: a feature-point rig for MPEG-4 facial animation parameters."""

import functools
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from fexframe.components import structure_options
from fexframe.data import Mesh, Registered
from fexframe.errors import ConfigError, ScanError, format_error, format_suggestion
from fexframe.io import FapFrame, decode_text
from fexframe_plugins.animators.head.assembly import build_head
from fexframe_plugins.animators.rig.faps import complete_lip_pairs, resolve_fap_names
from fexframe_plugins.animators.rig.posing import build_rig

_EXPRESSIONS_PATH = Path(__file__).with_name("expressions.toml")
_VISEMES_PATH = Path(__file__).with_name("visemes.toml")


@attrs.define
class Mpeg4:
    """Poses a head by MPEG-4 facial animation parameters (FAPs), in units measured on the face.

    Attributes:
        presets: A TOML file that replaces the twelve built-in expressions. Each table contains the
            FAP values of one expression at full intensity.
    """

    presets: Path | None = None
    _expressions: dict[str, dict[str, float]] = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        self._expressions = _read_presets(self.presets or _EXPRESSIONS_PATH)

    def expressions(self) -> Sequence[str]:
        """Return the names of the available expressions."""
        return list(self._expressions)

    def get_fap_values(self, expression: str, intensity: float = 1.0) -> dict[str, float]:
        """Return the FAP values of `expression` by name, multiplied by `intensity`."""
        if expression not in self._expressions:
            suggestion = format_suggestion(expression, self._expressions)
            raise ConfigError(f"unknown expression '{expression}'; {suggestion}")
        return {name: intensity * value for name, value in self._expressions[expression].items()}

    def animate(self, neutral: Registered, expression: str, intensity: float) -> Mesh:
        """Return the head of `neutral`, posed with `expression` at `intensity`."""
        return self.pose(neutral, self.get_fap_values(expression, intensity))

    def pose(self, neutral: Registered, values: Mapping[str, float] | Mapping[int, float]) -> Mesh:
        """Return the textured head, posed by low-level FAP `values` keyed by name or number.

        The mesh is in the frame of `neutral`, and the template's vertices come first. A FAP whose
        feature point is not in the template, such as an ear's, is ignored.
        """
        head = build_head(neutral)
        return head.build_posed_mesh(build_rig(head).pose_vertices(resolve_fap_names(values)))

    def play(self, neutral: Registered, frame: FapFrame) -> Mesh:
        """Pose `neutral` by the sum of the low-level values, visemes and expressions of `frame`.

        An expression that is not in `presets` has its built-in definition.
        """
        visemes = _read_built_in_presets(_VISEMES_PATH)
        expressions = _read_built_in_presets(_EXPRESSIONS_PATH) | self._expressions
        terms = [(resolve_fap_names(frame.values), 1.0)]
        terms += [(visemes[name], weight) for name, weight in frame.visemes.items()]
        terms += [(expressions[name], weight) for name, weight in frame.expressions.items()]
        totals: dict[str, float] = {}
        for values, weight in terms:
            for name, value in complete_lip_pairs(values).items():
                totals[name] = totals.get(name, 0) + weight * value
        return self.pose(neutral, totals)

    def units(self, neutral: Registered) -> dict[str, float]:
        """Return the FAP units IRISD, ES, ENS, MNS, MW (in the unit of `neutral`) and AU (rad)."""
        head = build_head(neutral)
        return {
            name: size if name == "AU" else size / head.transform.scale
            for name, size in build_rig(head).units.items()
        }


def _read_presets(path: Path) -> dict[str, dict[str, float]]:
    try:
        tables = tomllib.loads(decode_text(path.read_bytes(), path))
        if not tables:
            raise ConfigError("the file contains no tables")
        return {
            name: resolve_fap_names(structure_options(table, dict[str, float], name))
            for name, table in tables.items()
        }
    except (OSError, ValueError, ConfigError, ScanError) as error:
        raise ConfigError(
            f"cannot read the expressions in {path}: {format_error(error)}"
        ) from error


_read_built_in_presets = functools.cache(_read_presets)
