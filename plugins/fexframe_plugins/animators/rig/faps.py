"""Defines MPEG-4's low-level facial animation parameters (FAPs), numbers 3 to 68."""

import fnmatch
import math
from collections.abc import Mapping
from typing import Any

import attrs

from fexframe.errors import ConfigError, format_suggestion

DIRECTIONS = {
    "left": (0, 1),
    "right": (0, -1),
    "up": (1, 1),
    "down": (1, -1),
    "forward": (2, 1),
}
"""The axis and the sign of each direction."""

_FAP_TABLE = """
open_jaw MNS down 2.1; lower_t_midlip MNS down 2.2; raise_b_midlip MNS up 2.3;
stretch_l_cornerlip MW left 2.4; stretch_r_cornerlip MW right 2.5;
lower_t_lip_lm MNS down 2.6; lower_t_lip_rm MNS down 2.7;
raise_b_lip_lm MNS up 2.8; raise_b_lip_rm MNS up 2.9;
raise_l_cornerlip MNS up 2.4; raise_r_cornerlip MNS up 2.5;
thrust_jaw MNS forward 2.1; shift_jaw MW right 2.1;
push_b_lip MNS forward 2.3; push_t_lip MNS forward 2.2; depress_chin MNS up 2.10;
close_t_l_eyelid IRISD down 3.1; close_t_r_eyelid IRISD down 3.2;
close_b_l_eyelid IRISD up 3.3; close_b_r_eyelid IRISD up 3.4;
yaw_l_eyeball AU left 3.5; yaw_r_eyeball AU left 3.6;
pitch_l_eyeball AU down 3.5; pitch_r_eyeball AU down 3.6;
thrust_l_eyeball ES forward 3.5; thrust_r_eyeball ES forward 3.6;
dilate_l_pupil IRISD growth 3.5; dilate_r_pupil IRISD growth 3.6;
raise_l_i_eyebrow ENS up 4.1; raise_r_i_eyebrow ENS up 4.2;
raise_l_m_eyebrow ENS up 4.3; raise_r_m_eyebrow ENS up 4.4;
raise_l_o_eyebrow ENS up 4.5; raise_r_o_eyebrow ENS up 4.6;
squeeze_l_eyebrow ES right 4.1; squeeze_r_eyebrow ES left 4.2;
puff_l_cheek ES left 5.1; puff_r_cheek ES right 5.2;
lift_l_cheek ENS up 5.3; lift_r_cheek ENS up 5.4;
shift_tongue_tip MW right 6.1; raise_tongue_tip MNS up 6.1; thrust_tongue_tip MW forward 6.1;
raise_tongue MNS up 6.2; tongue_roll AU up 6.3;
head_pitch AU down 7.1; head_yaw AU left 7.1; head_roll AU right 7.1;
lower_t_midlip_o MNS down 8.1; raise_b_midlip_o MNS up 8.2;
stretch_l_cornerlip_o MW left 8.3; stretch_r_cornerlip_o MW right 8.4;
lower_t_lip_lm_o MNS down 8.5; lower_t_lip_rm_o MNS down 8.6;
raise_b_lip_lm_o MNS up 8.7; raise_b_lip_rm_o MNS up 8.8;
raise_l_cornerlip_o MNS up 8.3; raise_r_cornerlip_o MNS up 8.4;
stretch_l_nose ENS left 9.1; stretch_r_nose ENS right 9.2;
raise_nose ENS up 9.3; bend_nose ENS right 9.3;
raise_l_ear ENS up 10.1; raise_r_ear ENS up 10.2;
pull_l_ear ENS left 10.3; pull_r_ear ENS right 10.4
"""


@attrs.frozen
class Fap:
    """A FAP, which moves the feature point `point` in `direction` by its value times `unit`."""

    number: int
    name: str
    unit: str
    direction: str
    point: str


def _parse_fap_table() -> dict[str, Fap]:
    rows = enumerate(map(str.split, _FAP_TABLE.split(";")), start=3)
    return {row[0]: Fap(number, *row) for number, row in rows}


FAPS = _parse_fap_table()
"""The FAPs by name, in order of number."""

OUTER_LIP_FAPS = {name.removesuffix("_o"): name for name in FAPS if name.endswith("_o")}
"""The name of the outer-lip FAP that corresponds to each inner-lip FAP."""

_NAMES_BY_NUMBER = {str(fap.number): name for name, fap in FAPS.items()}


def resolve_fap_names(values: Mapping[Any, float]) -> dict[str, float]:
    """Validate `values` and key them by name. A key is a number, a name or a glob pattern."""
    values_by_name: dict[str, float] = {}
    for key, value in values.items():
        pattern = _NAMES_BY_NUMBER.get(str(key), str(key))
        names = [pattern] if pattern in FAPS else fnmatch.filter(FAPS, pattern)
        if not names:
            suggestion = (
                "a number must be 3 to 68" if str(key).isdigit() else format_suggestion(key, FAPS)
            )
            raise ConfigError(f"'{key}' is not a low-level animation parameter; {suggestion}")
        if not math.isfinite(value):
            raise ConfigError(f"the animation parameter '{key}' must be finite, not {value}")
        values_by_name |= dict.fromkeys(names, float(value))
    return values_by_name


def complete_lip_pairs(values: Mapping[str, float]) -> dict[str, float]:
    """Return `values`, with each missing or zero inner- or outer-lip FAP set to its counterpart."""
    completed_values = dict(values)
    for inner_name, outer_name in OUTER_LIP_FAPS.items():
        if inner_name in values or outer_name in values:
            completed_values[inner_name] = values.get(inner_name) or values.get(outer_name, 0)
            completed_values[outer_name] = values.get(outer_name) or values.get(inner_name, 0)
    return completed_values
