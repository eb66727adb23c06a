import pytest

from fexframe.io.visits import sort_visits


@pytest.mark.parametrize(
    "visits",
    [
        ["pre", "post"],
        ["Baseline", "day 10", "week6", "3 months", "1y", "final"],
        ["visit2", "visit10"],
        ["2024-12-30", "2025-01-02"],
        ["30/12/2024", "02/01/2025", "01/02/2025"],
        ["30/12/24", "15/01/25", "13/02/2025"],
        ["28 Dec 2024", "Feb 3, 2025", "01-Apr-25", "May 2025"],
        ["September 2024", "January 2025", "February 2025"],
        ["week 2 decompression", "week 6"],
        ["6 months", "1 year", "1.5 years", "2 years"],
        ["day -7", "day -1", "day 0", "day 3"],
        ["2 weeks pre-op", "1 week post-op"],
    ],
)
def test_sort_visits_is_chronological(visits):
    assert sort_visits(reversed(visits)) == visits
