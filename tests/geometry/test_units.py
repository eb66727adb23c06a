import numpy as np
import pytest

import fexframe
from fexframe.data import Mesh
from fexframe.errors import ScanError
from fexframe.geometry.frames import list_possible_units, millimetres_per_unit
from fexframe.geometry.transforms import Similarity
from fexframe.geometry.units import ScanUnit, format_unit_ambiguity, parse_stated_unit, resolve_unit

HEAD = fexframe.load_template().face


@pytest.mark.parametrize(
    ("face_size", "expected"),
    [(0.55, "mm"), (0.055, "cm"), (0.55 / 25.4, "in"), (1.1 / 25.4, "in"), (0.005, "unknown")],
)
def test_resolve_unit_infers_unit_for_infants_and_adults(face_size, expected):
    assert resolve_unit(face_size) == ScanUnit(expected, assumed=True)
    assert not format_unit_ambiguity(face_size, ScanUnit(expected))


def test_resolve_unit_validates_and_prefers_stated_unit():
    assert "ambiguous" in format_unit_ambiguity(0.047, resolve_unit(0.047))
    assert resolve_unit(0.047, parse_stated_unit({"unit": "Centimetres"}, "mm")) == ScanUnit(
        "cm", False
    )
    with pytest.raises(ScanError, match="suggests 'm'"):
        resolve_unit(0.001, ScanUnit("mm", False))
    with pytest.raises(ScanError, match="not 'ICU'"):
        parse_stated_unit({"unit": "ICU"})


def test_millimetres_per_unit_distinguishes_bust_in_inches_from_face_in_centimetres():
    shoulders = HEAD.mesh.vertices * (3, 1, 1) - (0, 200, 0)
    triangles = np.vstack([HEAD.mesh.triangles, HEAD.mesh.triangles + len(shoulders)])
    bust = Mesh(np.vstack([HEAD.mesh.vertices, shoulders]) / 25.4, triangles)
    assert millimetres_per_unit(bust, "auto") == 25.4
    assert millimetres_per_unit(HEAD.mesh.moved(HEAD.mesh.vertices * 0.06), "auto") == 10


@pytest.mark.parametrize(
    ("scale", "units"),
    [(1, ["mm"]), (0.1, ["cm", "in"]), (1 / 25.4, ["in"]), (0.001, ["m"]), (100, [])],
)
def test_list_possible_units_follows_mesh_extent(scale, units):
    assert list_possible_units(Similarity(scale=scale).transform_mesh(HEAD.mesh)) == units
