"""Selects the scans and the folds of a cross-validation, independently of the methods."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.classification.settings import Evaluation
from fexframe.data import NEUTRAL, Record
from fexframe.errors import ConfigError, FexframeError, format_suggestion

type Repetition = tuple[tuple[str, ...], ...]
"""The test subjects of each fold. The repetition's other folds are its training set."""

_MAX_LISTED_SUBJECTS = 5


@attrs.frozen(eq=False)
class CrossValidationPlan:
    """The scans and splits of a cross-validation.

    Attributes:
        scans: The scans to classify, sorted by subject.
        labels: The class of each scan.
        neutrals: The subjects' reference scans.
        repetitions: For each repetition, the test subjects of each fold.
        notes: The deviations from the requested evaluation.
    """

    scans: Sequence[Record]
    labels: Sequence[str]
    neutrals: Sequence[Record]
    repetitions: Sequence[Repetition]
    notes: Sequence[str]

    @property
    def classes(self) -> list[str]:
        """The distinct labels, sorted."""
        return sorted(set(self.labels))

    @property
    def subjects(self) -> list[str]:
        """The subject of each scan."""
        return [record.subject for record in self.scans]


def plan_cross_validation(
    records: Sequence[Record], evaluation: Evaluation, *, needs_neutral: bool
) -> CrossValidationPlan:
    """Return the plan closest to `evaluation` that `records` allow, with a note on each deviation.

    With `needs_neutral`, subjects who have no neutral scan are excluded.
    """
    records = sorted(records, key=lambda record: (record.subject, record.expression, record.id))
    neutrals = [record for record in records if record.is_neutral]
    scans, notes = _select_classes(records, evaluation.expressions)
    if NEUTRAL in evaluation.expressions:  # the first neutral is the reference, and never a trial
        references = {record.subject: record for record in reversed(neutrals)}
        neutrals = list(references.values())[::-1]
        scans = [record for record in scans if record is not references.get(record.subject)]
        notes.append("The class 'neutral' excludes each subject's first neutral scan.")
    excluded_subjects = sorted({r.subject for r in scans} - {r.subject for r in neutrals})
    if needs_neutral and excluded_subjects:
        scans = [record for record in scans if record.subject not in excluded_subjects]
        if not scans:
            raise FexframeError(
                f"the descriptor requires scans labelled '{NEUTRAL}', and no subject has one; "
                'label them, or use descriptor = { use = "projection", of = "shape" }'
            )
        names = ", ".join(excluded_subjects[:_MAX_LISTED_SUBJECTS])
        names += " ..." * (len(excluded_subjects) > _MAX_LISTED_SUBJECTS)
        notes.append(
            f"Excluded for having no neutral scan: {names} ({len(excluded_subjects)} in all)."
        )
    scans, intensity_count = _select_highest_intensities(scans, evaluation.intensities)
    if 0 < intensity_count < evaluation.intensities:
        notes.append(
            f"The scans have {intensity_count} of the {evaluation.intensities} intensities "
            "requested."
        )
    subjects, labels = sorted({scan.subject for scan in scans}), [scan.expression for scan in scans]
    if len(subjects) < 2 or len(set(labels)) < 2:
        raise FexframeError(
            "an expression study requires at least 2 subjects and 2 expressions besides neutral, "
            f"got {len(subjects)} and {len(set(labels))}; `fexframe inspect` lists the labels"
        )
    subject_counts = Counter(label for _, label in {(s.subject, s.expression) for s in scans})
    if rare_labels := sorted(label for label, count in subject_counts.items() if count == 1):
        notes.append(f"Classes with one subject are never recognised: {', '.join(rare_labels)}.")
    if evaluation.shuffle:
        labels = _shuffle_labels_within_subjects(scans, evaluation.seed)
        notes.append("The labels are shuffled, so accuracy should be at chance.")
    repetitions, repetition_notes = _sample_repetitions(subjects, evaluation)
    neutrals = [record for record in neutrals if record.subject in subjects]
    return CrossValidationPlan(scans, labels, neutrals, repetitions, [*notes, *repetition_notes])


def _select_classes(
    records: Sequence[Record], expressions: Sequence[str]
) -> tuple[list[Record], list[str]]:
    """Return the scans to classify, and a note if the default classes omit any."""
    dataset_labels = {record.expression for record in records}
    for label in expressions:
        if label not in dataset_labels:
            hint = format_suggestion(label, dataset_labels)
            raise ConfigError(f"evaluation.expressions: no scan has the label '{label}'; {hint}")
    if expressions:
        return [record for record in records if record.expression in expressions], []
    candidates = [record for record in records if not record.is_neutral]
    scans = [record for record in candidates if not record.is_pose_or_occlusion]
    if any(record.tags.get("kind") == "emotion" for record in scans):
        scans = [record for record in scans if record.tags.get("kind") != "action unit"]
    if excluded_count := len(candidates) - len(scans):
        return scans, [
            f"Scans of poses, occlusions or action units were excluded: {excluded_count}. "
            "To classify them, list their labels in evaluation.expressions."
        ]
    return scans, []


def _select_highest_intensities(scans: Sequence[Record], count: int) -> tuple[list[Record], int]:
    """Keep the `count` highest intensities of each subject and expression.

    Also return the largest number of intensities that any such pair has.
    """
    intensities = defaultdict(set)
    for scan in scans:
        if scan.intensity is not None:
            intensities[scan.subject, scan.expression].add(scan.intensity)
    selected_scans = [
        scan
        for scan in scans
        if scan.intensity in (None, *sorted(intensities[scan.subject, scan.expression])[-count:])
    ]
    return selected_scans, max(map(len, intensities.values()), default=0)


def _shuffle_labels_within_subjects(scans: Sequence[Record], seed: int) -> list[str]:
    keys = np.random.default_rng(seed).random(len(scans))
    order = sorted(range(len(scans)), key=lambda index: (scans[index].subject, keys[index]))
    return [scans[index].expression for index in order]


def _sample_repetitions(
    subjects: Sequence[str], evaluation: Evaluation
) -> tuple[list[Repetition], list[str]]:
    """Return the repetitions, and notes on their deviations from `evaluation`."""
    sample_size, notes = min(evaluation.subjects, len(subjects)), []
    fold_count, repetition_count = min(evaluation.folds, sample_size), evaluation.repeats
    if sample_size < evaluation.subjects:
        notes.append(
            f"There are {sample_size} subjects, not the {evaluation.subjects} requested; "
            "all are used."
        )
    if fold_count == len(subjects) and (repetition_count > 1 or fold_count < evaluation.folds):
        repetition_count = 1
        notes.append(
            f"Cross-validation is leave-one-subject-out, with {fold_count} folds and one "
            "repetition, since further repetitions would be identical."
        )
    elif fold_count < evaluation.folds:
        notes.append(f"There are {fold_count} folds, one per subject, not {evaluation.folds}.")
    repetitions = []
    for index in range(repetition_count):
        order = np.random.default_rng([evaluation.seed, index]).permutation(len(subjects))
        folds = np.array_split(order[:sample_size], fold_count)
        repetitions.append(tuple(tuple(subjects[i] for i in sorted(fold)) for fold in folds))
    return repetitions, notes
