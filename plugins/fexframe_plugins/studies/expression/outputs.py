"""Encodes every split, score and prediction, so that users can verify the accuracies."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from fexframe.io import Format, encode_table
from fexframe_plugins.studies.expression.results import ClassificationResult

SCORES_FORMAT = Format("table of scores", 1)


def build_result_files(results: Mapping[str, ClassificationResult]) -> dict[str, bytes | str]:
    """Return `splits.json`, `scores.npz` and `predictions.csv` for the variants in `results`."""
    labels_by_plan = defaultdict(list)
    for label, result in results.items():
        labels_by_plan[result.cv_plan].append(label)
    splits = [
        {"variants": labels, "rounds": cv_plan.repetitions}
        for cv_plan, labels in labels_by_plan.items()
    ]
    scores = [
        {
            "variant": label,
            "scans": [record.id for record in result.cv_plan.scans],
            "classes": result.cv_plan.classes,
            "scores": result.scores.values.astype(np.float32),
        }
        for label, result in results.items()
    ]
    header = ["variant", "id", "subject", "expression", "tested", "right", "usual_answer"]
    rows = ([label, *row] for label in results for row in _iterate_prediction_rows(results[label]))
    return {
        "splits.json": json.dumps({"format": 1, "splits": splits}),
        "scores.npz": SCORES_FORMAT.encode({"variants": scores}),
        "predictions.csv": encode_table(header, rows),
    }


def _iterate_prediction_rows(result: ClassificationResult) -> Iterator[list[object]]:
    """Yield each scan's id, subject, label, trial count, correct count and modal prediction."""
    cv_plan, classes = result.cv_plan, result.cv_plan.classes
    predicted_classes = result.scores.predicted_classes
    counts = (result.fold_indices >= 0).sum(0), (predicted_classes == result.true_classes).sum(0)
    columns = cv_plan.scans, cv_plan.labels, *counts, predicted_classes.T
    for record, label, trial_count, correct_count, predictions in zip(*columns, strict=True):
        class_counts = np.bincount(predictions[predictions >= 0])
        modal_class = classes[class_counts.argmax()] if len(class_counts) else ""
        yield [record.id, record.subject, label, trial_count, correct_count, modal_class]
