"""Cross-validation grouped by subject. Every component is refitted in each fold."""

import functools
import time
from collections.abc import Mapping, Sequence, Set

import attrs
import numpy as np

from fexframe.cache import make_cache_key
from fexframe.classification.method import Method, extract_features, fit_classifier, fit_descriptor
from fexframe.classification.splits import Repetition
from fexframe.components.options import make_equality_key
from fexframe.components.validation import compute_validated_scores
from fexframe.data import Array, Sample
from fexframe.digests import digest
from fexframe.errors import Failure, FexframeError
from fexframe.shape_models.alignment import align_observations, fit_aligner
from fexframe.shape_models.observations import LabelledDataset
from fexframe.workers import Runtime
from fexframe.workers.cached_map import CacheEntry, map_cached_parts
from fexframe.workers.serialisation import serialise_value


@attrs.frozen(eq=False)
class CrossValidationScores:
    """The test scores of one method.

    Attributes:
        values: (repetitions, scans, classes). NaN for a scan that failed or was not sampled, and
            minus infinity for a class that is absent from the training folds.
        seconds: The median CPU time of a fold.
    """

    values: Array
    seconds: float

    @property
    def predicted_classes(self) -> Array:
        """(repetitions, scans) class indices; -1 where a scan has no scores."""
        return np.where(np.isnan(self.values[..., 0]), -1, self.values.argmax(-1))


def cross_validate(
    dataset: LabelledDataset,
    methods: Mapping[str, Method],
    repetitions: Sequence[Repetition],
    runtime: Runtime,
    progress_label: str = "Cross-validating",
) -> dict[str, CrossValidationScores | Failure]:
    """Return by name the scores of each of `methods` on `dataset`, or its failure.

    Each of `repetitions` is one cached task of `runtime`, shown under `progress_label`.
    """
    results: dict[str, CrossValidationScores | Failure] = {}
    keys_by_method: dict[str, list[str | None]] = {}
    for name, method in methods.items():
        try:
            serialise_value(method)  # an unpicklable method must not fail the others in its task
            keys = [_make_repetition_key(dataset, method, folds) for folds in repetitions]
            keys_by_method[name] = [key if dataset.key else None for key in keys]
        except Exception as error:
            results[name] = Failure.from_error(error)
    run_repetition = functools.partial(
        _run_repetition, dataset, {name: methods[name] for name in keys_by_method}
    )
    part_keys = [
        {name: keys[index] for name, keys in keys_by_method.items()}
        for index in range(len(repetitions))
    ]
    outputs = list(
        map_cached_parts(
            runtime, run_repetition, repetitions, part_keys, progress_label, skip_crashed_parts=True
        )
    )
    for name in keys_by_method:
        results[name] = _concatenate_repetitions([output[name] for output in outputs])
    return {name: results[name] for name in methods}


def _make_repetition_key(dataset: LabelledDataset, method: Method, folds: Repetition) -> str:
    return make_cache_key("repetition", dataset.key, digest(list(dataset.labels), folds), method)


def _concatenate_repetitions(
    entries: Sequence[CacheEntry | Failure],
) -> CrossValidationScores | Failure:
    values, seconds = [], []
    for entry in entries:
        if isinstance(entry, Failure):
            return entry
        values.append(entry["values"])
        seconds.append(entry["seconds"])
    return CrossValidationScores(np.array(values), float(np.median(seconds)))


def _run_repetition(
    dataset: LabelledDataset, methods: Mapping[str, Method], folds: Repetition, names: Sequence[str]
) -> dict[str, CacheEntry | Failure]:
    classes = sorted(set(dataset.labels))
    values = {name: np.full((len(dataset.labels), len(classes)), np.nan) for name in names}
    seconds: dict[str, list[float]] = {name: [] for name in names}
    failures: dict[str, Failure] = {}
    subjects = {subject for fold in folds for subject in fold}
    for test_subjects in map(set, folds):
        split = _Split(dataset, subjects - test_subjects, test_subjects)
        for name in names:
            if name in failures or not split.test_set:
                continue
            try:
                scores, fold_seconds = split.compute_scores(methods[name], classes)
                values[name][list(split.test_set)] = scores
                seconds[name].append(fold_seconds)
            except Exception as error:
                failures[name] = Failure.from_error(error)
    return {
        name: failures.get(name)
        or {"values": values[name], "seconds": float(np.median(seconds[name] or [0]))}
        for name in names
    }


class _Split:
    """A training set and a test set. Methods with equal aligners share the aligned samples."""

    def __init__(
        self, dataset: LabelledDataset, training_subjects: Set[str], test_subjects: Set[str]
    ) -> None:
        self.training_set, self.test_set = (
            {
                index: observation
                for index, observation in enumerate(dataset.observations)
                if observation and observation.subject in subjects
            }
            for subjects in (training_subjects, test_subjects)
        )
        self._labels = [dataset.labels[index] for index in self.training_set]
        self._template = dataset.template
        self._alignment_cache: dict[object, tuple[list[Sample], list[Sample], float]] = {}

    def compute_scores(self, method: Method, classes: Sequence[str]) -> tuple[Array, float]:
        """Return the (test scans, classes) scores, and the CPU seconds including alignment."""
        training_samples, test_samples, alignment_seconds = self._align_samples(method)
        start_time = time.process_time()
        descriptor = fit_descriptor(method.descriptor, training_samples, self._labels)
        features = extract_features(descriptor, training_samples)
        classifier = fit_classifier(method.classifier, features, self._labels)
        scores = np.full((len(test_samples), len(classes)), -np.inf)
        columns = [classes.index(label) for label in sorted(set(self._labels))]
        scores[:, columns] = compute_validated_scores(
            classifier, extract_features(descriptor, test_samples), len(columns)
        )
        return scores, alignment_seconds + time.process_time() - start_time

    def _align_samples(self, method: Method) -> tuple[list[Sample], list[Sample], float]:
        if not self.training_set:
            raise FexframeError("each fold requires at least 1 usable training scan, got 0")
        by_subject = method.descriptor.needs.neutral
        key = make_equality_key(method.aligner), by_subject
        if key not in self._alignment_cache:
            start_time = time.process_time()
            aligner = fit_aligner(method.aligner, [*self.training_set.values()], self._template)
            training_samples, test_samples = (
                align_observations(aligner, [*part.values()], self._template, by_subject=by_subject)
                for part in (self.training_set, self.test_set)
            )
            seconds = time.process_time() - start_time
            self._alignment_cache[key] = training_samples, test_samples, seconds
        return self._alignment_cache[key]
