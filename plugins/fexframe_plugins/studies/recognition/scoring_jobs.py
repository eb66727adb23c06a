"""The cacheable job that scores one variant on a worker."""

import time
from collections.abc import Mapping, Sequence
from typing import Self

import attrs

from fexframe.cache import make_cache_key
from fexframe.components import extract_base_settings
from fexframe.digests import digest
from fexframe.recognition import LabelledSamples, Scorer, ScoringMethod
from fexframe.workers import CacheEntry, serialise_value
from fexframe_plugins.studies.recognition.results import ORIGINAL


@attrs.frozen(eq=False)
class ScoringJob:
    """A variant's methods and inputs, with their cache `key`."""

    methods: Sequence[ScoringMethod]
    backgrounds: Sequence[LabelledSamples]
    galleries: Mapping[str, LabelledSamples]
    probes: LabelledSamples
    key: str

    @classmethod
    def create(
        cls,
        methods: Sequence[ScoringMethod],
        backgrounds: Sequence[LabelledSamples],
        galleries: Mapping[str, LabelledSamples],
        probes: LabelledSamples,
    ) -> Self:
        """Return the job. Raise if `methods` cannot be hashed or serialised for a worker."""
        # The first method is the study itself, whose other settings do not affect the scores.
        methods = [extract_base_settings(ScoringMethod, method) for method in methods]
        serialise_value(methods)
        digests = list(map(_digest_samples, (*backgrounds, *galleries.values(), probes)))
        key = make_cache_key("recognition scores", methods, digests)
        return cls(methods, backgrounds, galleries, probes, key)

    def run(self) -> CacheEntry:
        """Return each gallery's scores and CPU seconds, which include the shared fitting."""
        start_time = time.process_time()
        scorer = Scorer.fit(self.methods, self.backgrounds, self.galleries[ORIGINAL])
        fit_seconds, entry = time.process_time() - start_time, {}
        for name, gallery in self.galleries.items():
            start_time = time.process_time()
            scores = scorer.compute_scores(gallery, [sample for sample, _ in self.probes])
            entry[name] = scores, fit_seconds + time.process_time() - start_time
        return entry


def _digest_samples(pairs: LabelledSamples) -> str:
    return digest(
        [
            (
                *(subject, sample.template and sample.template.digest),
                *(sample.shape, sample.supported, *sample.pictures.values()),
            )
            for sample, subject in pairs
        ]
    )
