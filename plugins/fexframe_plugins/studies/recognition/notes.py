"""Builds the caveats at the top of the recognition study's report."""

from collections import defaultdict
from collections.abc import Sequence

from fexframe.components import get_component_name
from fexframe.data import Record
from fexframe.errors import FexframeError
from fexframe.report import build_data_notes
from fexframe.stats import count_allowed_false_accepts, count_required_pairs
from fexframe.studies import DEFAULT_VARIANT
from fexframe_plugins.studies.recognition.results import RecognitionResult
from fexframe_plugins.studies.recognition.settings import RecognitionSettings
from fexframe_plugins.studies.recognition.splits import RecognitionSplit


def build_background_notes(
    label: str, settings: RecognitionSettings, split: RecognitionSplit
) -> list[str]:
    """Return a note for each method of the variant `label` that cannot use the background set."""
    suffix = "" if label == DEFAULT_VARIANT else f" in {label}"
    return [
        f"The background set contains no 3D scans, so '{get_component_name(method.descriptor)}'"
        f"{suffix} was fitted on the original gallery."
        for method in settings.methods
        if split.background and not split.has_background_for(method)
    ]


def build_protocol_notes(settings: RecognitionSettings, split: RecognitionSplit) -> list[str]:
    """Return notes on the data in `split`, and on the `settings` that it cannot satisfy."""
    records = [sample.record for sample in split.gallery if sample.record]
    notes = [*build_data_notes(records), *split.notes]
    if not records:
        notes.append("The gallery contains only photographs, so nothing was simulated.")
    elif settings.landmarks == "supplied" and not any(map(_has_landmarks, records)):
        notes.append(
            'The dataset supplies no landmarks, so variants with landmarks = "supplied" used '
            "automatic ones."
        )
    return notes


def _has_landmarks(record: Record) -> bool:
    try:
        return bool(record.scan.landmarks())
    except FexframeError:
        return True  # the file exists, and its error is reported with the scan


def build_result_notes(results: Sequence[RecognitionResult]) -> list[str]:
    """Return notes on the skipped galleries of `results`, and on too few impostor pairs."""
    labels_by_reason: dict[str, dict[str, None]] = defaultdict(dict)
    pair_notes = []
    for result in results:
        for gallery, reason in result.skip_reasons.items():
            label = result.format_label(gallery) if result.matrices else result.label
            labels_by_reason[reason][label] = None
        for matrix in result.matrices.values():
            far, pair_count = matrix.far, len(matrix.impostor_scores)
            if pair_count < (required_count := count_required_pairs(far)):
                pair_notes.append(
                    f"{pair_count:,} impostor pairs are too few to measure a false-accept rate of "
                    f"{100 * far:g}%, which requires {required_count:,}. The verification rate "
                    f"allows {count_allowed_false_accepts(far, pair_count)} false accepts."
                )
    skip_notes = [
        f"Not run: {'; '.join(labels)}: {reason}." for reason, labels in labels_by_reason.items()
    ]
    return skip_notes + pair_notes
