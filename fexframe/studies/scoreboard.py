"""Estimates each metric of each variant, ranks the variants, and compares them in pairs."""

import inspect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import Literal

import attrs

from fexframe.components.options import make_equality_key
from fexframe.components.structuring import structure_options
from fexframe.data.trials import MissingTrialColumnError, Trials
from fexframe.errors import ConfigError, format_error, format_suggestion
from fexframe.io.tables import encode_table
from fexframe.kinds import Metric
from fexframe.registry.discovery import get_registry
from fexframe.report.page import Number, Table
from fexframe.stats.resampling import Comparison, Estimate, apply_holm_correction
from fexframe.studies.estimation import compare_metric, estimate_metric
from fexframe.studies.results import ResultRow

type Ranking = Mapping[str, Literal["min", "max"]]


def collect_metrics(specifications: Iterable[object]) -> dict[str, Metric]:
    """Return by name the metrics of `specifications`, which are names, tables or instances."""
    metrics: dict[str, Metric] = {}
    for specification in specifications:
        metric: Metric = structure_options(specification, Metric, "metrics")  # type: ignore[type-abstract]
        registered_name = get_registry().get_registered_name(type(metric)).rpartition(":")[2]
        name = getattr(metric, "name", "") or registered_name
        if make_equality_key(metrics.setdefault(name, metric)) != make_equality_key(metric):
            raise ConfigError(f"two different metrics are named '{name}'; give each its own `name`")
    return metrics


@attrs.frozen(eq=False, slots=False)
class Scoreboard:
    """The metrics of a study's variants.

    Attributes:
        trials: By label; None for a variant that was not run.
        metrics: By name. One named "METRIC.PART" is in `results.csv` and not in the report.
        ranking: The metrics that rank the variants, and that are compared; if empty, all are.
        configured_names: The metrics that the config names. They are compared too.
        names_without_interval: The metrics that get no bootstrap, unless the config names them.
        failures: One line for each metric that raised an error.
    """

    trials: Mapping[str, Trials | None]
    metrics: Mapping[str, Metric]
    ranking: Ranking = attrs.Factory(dict)
    configured_names: Set[str] = frozenset()
    names_without_interval: Set[str] = frozenset()
    failures: list[str] = attrs.field(init=False, factory=list)

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """By metric and label. A default metric whose column no variant has is omitted."""
        estimates: dict[str, dict[str, Estimate]] = {name: {} for name in self.configured_names}
        for name, metric in self.metrics.items():
            has_interval = name in self.configured_names or name not in self.names_without_interval
            for label, trials in self.trials.items():
                try:
                    if trials is not None:
                        estimate = estimate_metric(metric, trials, with_interval=has_interval)
                        estimates.setdefault(name, {})[label] = estimate
                except Exception as error:
                    if name in self.configured_names or not isinstance(
                        error, MissingTrialColumnError
                    ):
                        estimates.setdefault(name, {})
                        self._record_failure(name, error)
        return {name: estimates[name] for name in self.metrics if name in estimates}

    def list_results(self) -> list[ResultRow]:
        """Return a row for each variant and metric."""
        return [
            ResultRow(label, name, *attrs.astuple(estimate))
            if (estimate := estimates.get(label)) and not math.isnan(estimate.value)
            else ResultRow(label, name, None)
            for label in self.trials
            for name, estimates in self.estimates.items()
        ]

    def rank_variants(self) -> dict[str, int]:
        """Return the rank of each variant that was run, best first. Ties share a rank."""
        for name in self.ranking.keys() - self.metrics.keys():
            hint = format_suggestion(name, self.metrics)
            raise ConfigError(f"the study's ranking names no metric '{name}'; {hint}")

        def compute_cost(label: str, name: str) -> float:
            estimate = self.estimates.get(name, {}).get(label)
            if estimate is None or math.isnan(estimate.value):
                return math.inf
            return round(estimate.value, 9) * (-1 if self.ranking[name] == "max" else 1)

        labels = [label for label, trials in self.trials.items() if trials is not None]
        costs = {label: [compute_cost(label, name) for name in self.ranking] for label in labels}
        labels.sort(key=costs.__getitem__)
        return {label: 1 + sum(c < costs[label] for c in costs.values()) for label in labels}

    def compare_variants(self, pairs: Iterable[tuple[str, str]] | None = None) -> list[Comparison]:
        """Return the differences within `pairs` of labels, or all pairs, on their shared trials.

        Each metric's p-values have Holm's correction over the pairs.
        """
        compared_names = {*(self.ranking or self._reported_names), *self.configured_names}
        comparisons = []
        for first, second in (
            itertools.combinations(self.rank_variants(), 2) if pairs is None else pairs
        ):
            first_trials, second_trials = self.trials[first], self.trials[second]
            assert first_trials is not None and second_trials is not None
            paired_trials = first_trials.pair_rows(second_trials)
            for name, estimates in self.estimates.items():
                if name in compared_names and {first, second} <= estimates.keys():
                    try:
                        if result := compare_metric(self.metrics[name], *paired_trials):
                            comparisons.append(Comparison(first, second, name, *result))
                    except Exception as error:
                        self._record_failure(name, error)
        for name in compared_names:
            indices = [index for index, item in enumerate(comparisons) if item.metric == name]
            p_values = apply_holm_correction([comparisons[index].p for index in indices])
            for index, p in zip(indices, p_values, strict=True):
                comparisons[index] = attrs.evolve(comparisons[index], p=p)
        return comparisons

    def build_summary_table(
        self, extra_columns: Mapping[str, Mapping[str, object]], caption: str = ""
    ) -> Table:
        """Return a row for each variant: rank, metrics and `extra_columns`, under `caption`."""
        ranks, names = self.rank_variants(), self._reported_names
        rows = [
            [
                *([ranks.get(label)] if self.ranking else []),
                label,
                *(self.format_cell(name, self.estimates[name].get(label)) for name in names),
                *(cells.get(label) for cells in extra_columns.values()),
            ]
            for label in dict.fromkeys([*ranks, *self.trials])
        ]
        header = ["rank"] * bool(self.ranking) + ["variant", *map(self.format_heading, names)]
        sentences = [
            f"Ranked by {', then '.join(name for name in self.ranking if name in names)}."
            * bool(self.ranking),
            "Intervals are 95%, from a bootstrap over subjects.",
            caption,
            *(f"{name}: {text}" for name in names if (text := _get_definition(self.metrics[name]))),
        ]
        return Table([*header, *extra_columns], rows, " ".join(filter(None, sentences)), "summary")

    def build_comparison_tables(self, comparisons: Sequence[Comparison]) -> list[Table]:
        """Return the table of `comparisons`, or no table if there are none."""
        rows = [
            [
                self.format_heading(item.metric),
                item.first,
                item.second,
                self.format_cell(item.metric, item.difference),
                Number(item.p, ".2g"),
                f"first is {'higher' if item.difference.value > 0 else 'lower'}"
                if item.is_significant
                else "not shown to differ",
            ]
            for name in self.metrics
            for item in comparisons
            if item.metric == name
        ]
        header = ["metric", "first", "second", "difference", "p (Holm-corrected)", "conclusion"]
        caption = (
            "First minus second, paired by subject on the scans that both scored. Holm's "
            "correction is over the pairs of each metric; each 95% interval is uncorrected."
        )
        return [Table(header, rows, caption, "paired_differences")] if rows else []

    def format_heading(self, name: str) -> str:
        """Return the column heading of the metric `name`."""
        return f"{name}, %" if self._is_percentage(name) else name

    def format_cell(self, name: str, estimate: Estimate | None) -> Number:
        """Return `estimate` as a table cell in the unit of the metric `name`."""
        if estimate is None:
            return Number(None)
        scale, number_format = (100, ".1f") if self._is_percentage(name) else (1, ".3f")
        value, low, high = (None if x is None else scale * x for x in attrs.astuple(estimate))
        return Number(value, number_format, low, high)

    def encode_trials(self) -> bytes:
        """Return a CSV file with a row for each variant and trial."""
        tables = {label: trials for label, trials in self.trials.items() if trials}
        names = {name for trials in tables.values() for name in trials.numeric_columns}
        header = sorted(names, key=lambda name: (name not in self.metrics, name))
        rows = []
        for label, trials in tables.items():
            subjects = [trials.subjects[index] for index in trials.subject_indices]
            columns = [trials["id"].tolist(), subjects]
            for name in ("expression", *header):
                try:
                    columns.append(trials[name].tolist())
                except MissingTrialColumnError:
                    columns.append([None] * len(trials))
            rows += [[label, *row] for row in zip(*columns, strict=True)]
        return encode_table(["variant", "id", "subject", "expression", *header], rows)

    @property
    def _reported_names(self) -> list[str]:
        return [name for name in self.estimates if "." not in name or name in self.configured_names]

    def _is_percentage(self, name: str) -> bool:
        return bool(getattr(self.metrics[name], "is_fraction", False))

    def _record_failure(self, name: str, error: Exception) -> None:
        if (line := f"metric '{name}': {format_error(error)}") not in self.failures:
            self.failures.append(line)


def _get_definition(metric: Metric) -> str:
    summary = inspect.cleandoc(type(metric).__doc__ or "").partition("\n\n")[0]
    return str(getattr(metric, "definition", " ".join(summary.split())))
