import attrs
import numpy as np
import pytest

from fexframe.errors import FexframeError
from fexframe.stats.repeatability import compute_repeatability


def test_icc_matches_shrout_fleiss_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    result = compute_repeatability(list(np.array(ratings, float)))
    assert attrs.astuple(result.icc) == pytest.approx((0.17, -0.13, 0.72), abs=0.005)


def test_compute_repeatability_returns_dahlberg_error_and_bland_altman_limits():
    repeats = [[10, 11], [20, 23], [30, 29], [40, np.nan], [50]]
    result = compute_repeatability([np.array(values, float) for values in repeats])
    assert (result.subject_count, result.bias) == (3, 1)
    assert result.technical_error == pytest.approx(np.sqrt(11 / 6))
    assert result.agreement_limits == pytest.approx((1 - 3.92, 1 + 3.92))


@pytest.mark.parametrize(("count", "message"), [(0, "has 0"), (2, "has 2"), (3, "are equal")])
def test_compute_repeatability_rejects_insufficient_data(count, message):
    with pytest.raises(FexframeError, match=message):
        compute_repeatability([np.full(2, 0.1)] * count)
