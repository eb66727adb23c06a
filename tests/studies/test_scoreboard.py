import numpy as np
import pytest

from fexframe import ConfigError, Trials, create
from fexframe.report import Section
from fexframe.report.exports import collect_tables
from fexframe.report.page import Report
from fexframe.studies.scoreboard import Scoreboard, collect_metrics

SUBJECT_COUNT = 12
ERRORS = np.random.default_rng(0).random(3 * SUBJECT_COUNT)


class PlainMean:
    def compute(self, trials):
        return trials["error"].mean()


class ReturnsList:
    def compute(self, trials):
        return [1.0]


def build_trials(errors):
    indices = np.arange(len(errors))
    columns = {"id": indices.astype(str), "error": errors}
    return Trials.from_columns((indices % SUBJECT_COUNT).astype(str), columns)


def build_scoreboard(errors_by_label, *metrics):
    trials = {label: build_trials(errors) for label, errors in errors_by_label.items()}
    configured_metrics = collect_metrics(metrics)
    all_metrics = collect_metrics(["mean", *metrics])
    return Scoreboard(trials, all_metrics, {"error": "min"}, frozenset(configured_metrics))


def test_resample_subjects_makes_each_copy_a_new_subject():
    trials = Trials.from_columns("abab", {"id": np.array([*"wxyz"]), "error": np.arange(4.0)})
    resampled_trials = trials.resample_subjects(np.array([0, 2]))
    assert resampled_trials["id"].tolist() == [*"xzxz"]
    assert resampled_trials.average_by_subject("error").tolist() == [2, 2]


def test_default_bootstrap_agrees_with_vectorised_bootstrap():
    vectorised, generic = build_scoreboard({"a": ERRORS}, PlainMean()).list_results()
    assert generic.metric == "PlainMean"
    assert generic.value == pytest.approx(ERRORS.mean())
    expected = pytest.approx((vectorised.ci_low, vectorised.ci_high), abs=0.02)
    assert (generic.ci_low, generic.ci_high) == expected


def test_compare_variants_detects_offset_but_not_noise():
    noise = np.random.default_rng(1).normal(0, 0.01, len(ERRORS))
    errors = {"worse": ERRORS + 0.1 + noise, "base": ERRORS, "same": ERRORS + noise - noise.mean()}
    scoreboard = build_scoreboard(errors, PlainMean())
    assert scoreboard.rank_variants() == {"base": 1, "same": 1, "worse": 3}
    comparisons = scoreboard.compare_variants()
    assert len(comparisons) == 6
    assert all(item.is_significant == (item.second == "worse") for item in comparisons)


def test_compare_variants_uses_only_shared_trials():
    incomplete_errors = np.where(ERRORS > 0.5, np.nan, ERRORS + 1)[:-3]
    (comparison,) = build_scoreboard({"a": ERRORS, "b": incomplete_errors}).compare_variants()
    assert comparison.difference.value == pytest.approx(-1)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (ReturnsList(), "compute() must return one number"),
        ({"use": "mean", "column": "eror"}, "no column 'eror'; did you mean 'error'?"),
    ],
)
def test_scoreboard_isolates_faulty_metric(metric, message):
    scoreboard = build_scoreboard({"a": ERRORS}, metric)
    assert [row.value for row in scoreboard.list_results()] == [pytest.approx(ERRORS.mean()), None]
    (failure,) = scoreboard.failures
    assert message in failure


def test_collect_metrics_rejects_duplicate_name():
    with pytest.raises(ConfigError, match="two different metrics are named 'error'"):
        collect_metrics(["mean", create("metric", "mean", column="failed", name="error")])


def test_exported_tables_have_one_number_in_each_cell():
    scoreboard = build_scoreboard({"a": ERRORS, "b": ERRORS + 1})
    comparison_tables = scoreboard.build_comparison_tables(scoreboard.compare_variants())
    section = Section("Results", [scoreboard.build_summary_table({}), *comparison_tables])
    tables = collect_tables(Report("", [], [section]))
    assert list(tables) == ["summary", "paired_differences"]
    row = dict(
        zip(tables["paired_differences"].header, *tables["paired_differences"].rows, strict=True)
    )
    assert row["difference"] == pytest.approx(row["difference (95% CI low)"]) == -1
    assert row["p (Holm-corrected)"] < 0.001


def test_pair_rows_keeps_every_repetition_of_shared_ids():
    first, second = (
        Trials.from_columns(ids, {"id": np.array([*ids]), "error": np.arange(len(ids))})
        for ids in ("abcabc", "abab")
    )
    first, second = first.pair_rows(second)
    assert (first["error"].tolist(), second["error"].tolist()) == ([0, 3, 1, 4], [0, 2, 1, 3])
