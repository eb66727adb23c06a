"""Selects the pairs of galleries to compare, and breaks the metrics down by probe column."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from fexframe.stats import Estimate
from fexframe.studies import Scoreboard
from fexframe_plugins.studies.recognition.results import ORIGINAL, SIMULATED, RecognitionResult


@attrs.frozen
class BreakdownRow:
    """The metrics of the probes that have one `value` in a `column`: paper B's table II."""

    variant: str
    column: str
    value: str
    probe_count: int
    estimates: Sequence[Estimate | None]


def select_pairs(results: Sequence[RecognitionResult]) -> Iterator[tuple[str, str]]:
    """Yield each simulated gallery with its original, then variants that have the same probes."""

    def get_protocol(result: RecognitionResult) -> object:
        probes = [(probe.id, probe.subject_key) for probe in result.split.probes]
        return result.split.subject_keys, probes

    for result in results:
        if SIMULATED in result.matrices:
            yield result.format_label(SIMULATED), result.format_label(ORIGINAL)
    for gallery in (ORIGINAL, SIMULATED):
        scored_results = [result for result in results if gallery in result.matrices]
        for first, second in itertools.combinations(scored_results, 2):
            if get_protocol(first) == get_protocol(second):
                yield first.format_label(gallery), second.format_label(gallery)


def compute_breakdown(
    results: Sequence[RecognitionResult], scoreboard: Scoreboard
) -> Iterator[BreakdownRow]:
    """Yield the metrics of `scoreboard` for each value of each breakdown column of `results`."""
    for result in results:
        for column in result.breakdown_columns:
            values = np.array([probe.get_column(column) for probe in result.split.probes])
            for value, gallery in itertools.product(np.unique(values).tolist(), result.matrices):
                label = result.format_label(gallery)
                trials = scoreboard.trials[label]
                assert trials is not None
                subset = trials.select_rows(values == value)
                estimates = attrs.evolve(
                    scoreboard,
                    trials={label: subset},
                    names_without_interval=set(scoreboard.metrics),
                ).estimates
                cells = [estimates[name].get(label) for name in scoreboard.estimates]
                yield BreakdownRow(label, column, value, len(subset), cells)
