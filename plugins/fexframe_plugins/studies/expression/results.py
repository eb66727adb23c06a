"""The cross-validation scores of one variant, as trials and as a confusion matrix."""

from functools import cached_property

import attrs
import numpy as np

from fexframe.classification import CrossValidationPlan, CrossValidationScores
from fexframe.data import Array, Trials


@attrs.frozen(eq=False, slots=False)
class ClassificationResult:
    """The `scores` of one variant under `cv_plan`. A scan that failed is misclassified."""

    cv_plan: CrossValidationPlan
    scores: CrossValidationScores

    @cached_property
    def fold_indices(self) -> Array:
        """(repetitions, scans) the fold that tested each scan, or -1 where it was not sampled."""
        subjects = self.cv_plan.subjects
        folds_by_subject = (
            {subject: index for index, fold in enumerate(folds) for subject in fold}
            for folds in self.cv_plan.repetitions
        )
        return np.array([[folds.get(name, -1) for name in subjects] for folds in folds_by_subject])

    @cached_property
    def true_classes(self) -> Array:
        """(scans,) indices in `cv_plan.classes`."""
        return np.unique(self.cv_plan.labels, return_inverse=True)[1]

    @cached_property
    def trials(self) -> Trials:
        """A row for each repetition and each scan that it tested."""
        repetition_indices, scan_indices = np.nonzero(is_tested := self.fold_indices >= 0)
        expected, predicted = (
            self.true_classes[scan_indices],
            self.scores.predicted_classes[is_tested],
        )
        columns = {
            "id": np.array([record.id for record in self.cv_plan.scans])[scan_indices],
            "expression": np.array(self.cv_plan.labels)[scan_indices],
            "expected": expected,
            "predicted": predicted,
            "scores": self.scores.values[is_tested],
            "correct": predicted == expected,
            "error": (predicted != expected).astype(float),
            "failed": predicted < 0,
            "fold": repetition_indices * (self.fold_indices.max() + 1)
            + self.fold_indices[is_tested],
        }
        subjects, subject_indices = np.unique(self.cv_plan.subjects, return_inverse=True)
        return Trials(tuple(subjects.tolist()), subject_indices[scan_indices], columns)

    @cached_property
    def confusion_matrix(self) -> Array:
        """(classes, classes + 1) counts by true and predicted class, then of failures."""
        class_count = len(self.cv_plan.classes)
        counts = np.zeros((class_count, class_count + 1), int)
        np.add.at(counts, (self.trials["expected"], self.trials["predicted"]), 1)
        return counts
