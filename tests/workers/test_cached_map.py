import os

import pytest

from fexframe import Cache, Runtime, ScanError
from fexframe.errors import Failure
from fexframe.workers import CRASH_REASON, map_cached
from fexframe.workers.cached_map import map_cached_parts


@pytest.fixture
def runtime(tmp_path):
    return Runtime(1, Cache(tmp_path / "cache"))


def test_map_cached_isolates_failures_and_caches_only_results(runtime):
    def compute_square(number):
        if number == 1:
            raise ScanError("number is 1")
        return os._exit(1) if number == 2 else {"value": number**2}

    first, exception_result, crash_result, last = map_cached(
        runtime, compute_square, range(4), "abcd"
    )
    assert (first, last) == ({"value": 0}, {"value": 9})
    assert (exception_result.reason, exception_result.error_type) == ("number is 1", ScanError)
    assert crash_result.reason == CRASH_REASON
    rerun = map_cached(runtime, lambda number: {"value": -1}, range(4), "abcd")
    assert [entry["value"] for entry in rerun] == [0, -1, -1, 9]


@pytest.mark.parametrize(("skip_crashed_parts", "expected"), [(False, [1, 0]), (True, [1, 1])])
def test_map_cached_parts_attributes_crash_to_one_part(runtime, skip_crashed_parts, expected):
    def compute_parts(number, parts):
        if number == 0 and "crashing" in parts:
            os._exit(1)
        return {part: {"value": number} for part in parts}

    keys = [{"crashing": f"crashing{n}", "valid": f"valid{n}"} for n in range(2)]
    results = list(
        map_cached_parts(
            runtime, compute_parts, [0, 1], keys, skip_crashed_parts=skip_crashed_parts
        )
    )
    assert [result["valid"] for result in results] == [{"value": 0}, {"value": 1}]
    assert [isinstance(result["crashing"], Failure) for result in results] == expected


def test_map_cached_rejects_missing_keys(runtime):
    with pytest.raises(ValueError, match="length of tasks, 3, not 2"):
        list(map_cached(runtime, dict, range(3), "ab"))
