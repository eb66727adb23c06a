"""Generates a synthetic subject: a neutral face, and FAP values for each expression."""

import functools
from typing import Any

import attrs
import numpy as np

from fexframe.components import create
from fexframe.data import BASIC_EXPRESSIONS, NEUTRAL, Face, Mesh, Registered
from fexframe.geometry import transfer_landmarks
from fexframe_plugins.datasets.people.bust import build_bust
from fexframe_plugins.datasets.people.identity_shape import sample_identity_shape
from fexframe_plugins.datasets.people.skin import generate_textured_mesh

MAX_INTENSITY = 4

# FAPs whose names contain the same substring have one random gain. All others form a last group.
_FAP_GROUPS = ("eyebrow", "eyelid", "cheek", "nose", "stretch")


@functools.cache
def get_animator() -> Any:
    """Return the animator that poses the subjects."""
    return create("animator", "mpeg4")


@attrs.frozen(eq=False)
class SyntheticSubject:
    """A `neutral` face, and `expression_parameters`: the FAP values at `MAX_INTENSITY`."""

    neutral: Registered
    expression_parameters: dict[str, dict[str, float]]

    def pose_head(self, expression: str, intensity: int, rng: np.random.Generator) -> Mesh:
        """Return the head with `expression` at `intensity`; `rng` varies the gains and the gaze."""
        peak_values = {} if expression == NEUTRAL else self.expression_parameters[expression]
        gains = intensity / MAX_INTENSITY * rng.uniform(0.92, 1.05, len(_FAP_GROUPS) + 1)
        values = {
            name: value * gains[_get_group_index(name)] for name, value in peak_values.items()
        }
        values["yaw_?_eyeball"] = rng.normal(0, 2500)
        head: Mesh = get_animator().pose(self.neutral, values)
        return head


@functools.lru_cache(maxsize=2)
def generate_subject(seed: int, subject_index: int) -> SyntheticSubject:
    """Generate the subject that `seed` and `subject_index` determine."""
    shape_rng, texture_rng, expression_rng = np.random.default_rng([seed, subject_index]).spawn(3)
    template = build_bust()
    vertices = sample_identity_shape(template, shape_rng)
    face = Face(
        generate_textured_mesh(vertices, texture_rng), transfer_landmarks(template, vertices)
    )
    return SyntheticSubject(
        Registered(template, face, vertices, np.ones(len(vertices), bool)),
        {name: _sample_fap_values(name, expression_rng) for name in BASIC_EXPRESSIONS},
    )


def _sample_fap_values(expression: str, rng: np.random.Generator) -> dict[str, float]:
    """Return the preset of `expression` with random gains, asymmetry and a secondary expression."""
    gains = rng.uniform(0.55, 1.15, len(_FAP_GROUPS) + 1)
    asymmetry = rng.uniform(-0.15, 0.15)
    secondary_expression = rng.choice([name for name in BASIC_EXPRESSIONS if name != expression])
    values = {}
    for name, value in get_animator().get_fap_values(expression).items():
        side_sign = ("_l_" in name) - ("_r_" in name)
        values[name] = value * gains[_get_group_index(name)] * (1 + side_sign * asymmetry)
    secondary_values = get_animator().get_fap_values(secondary_expression, rng.uniform(0, 0.35))
    for name, value in secondary_values.items():
        if "eyebrow" in name or "cheek" in name or "cornerlip" in name:
            values[name] = values.get(name, 0) + value
    return values


def _get_group_index(fap_name: str) -> int:
    indices = (index for index, substring in enumerate(_FAP_GROUPS) if substring in fap_name)
    return next(indices, len(_FAP_GROUPS))
