"""Checks subject names that were inferred from file names, so that no two subjects are merged."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fexframe.digests import digest
from fexframe.errors import FexframeError
from fexframe.gallery.store import Gallery
from fexframe.io.directories import find_manifest, find_photo_table
from fexframe.io.labels import COLUMNS
from fexframe.io.match_files import TABLE_FILE
from fexframe.io.names import get_suffix
from fexframe.io.photos import is_placeholder, read_photos
from fexframe.io.tables import TABLE_SUFFIXES, read_table
from fexframe.matching.inputs import Scans, resolve_records
from fexframe.recognition.samples import BiometricSample, contains_only_photos, load_path_samples


def read_enrolment_samples(
    scans: Scans, dataset: Mapping[str, Any], subject: str | None
) -> tuple[list[BiometricSample], set[str]]:
    """List the scans or photographs to enrol from.

    Args:
        scans: The input of `enroll`.
        dataset: Options of the `scans` dataset.
        subject: The name that the user gave for all of them, if any.

    Returns:
        The samples, and the normalised names that neither the user, a table nor a database states.
    """
    path = Path(scans).expanduser() if isinstance(scans, str | Path) else None
    if path and contains_only_photos(path):
        if dataset:
            load_path_samples(path, **dataset)  # raises for an option that applies only to scans
        samples = list(map(BiometricSample.from_photo, read_photos(path, default_subject=subject)))
        has_table = get_suffix(path) in TABLE_SUFFIXES or find_photo_table(path)
        inferred_samples = [] if has_table else samples
    else:
        samples = list(map(BiometricSample.from_record, resolve_records(scans, dataset)))
        inferred_samples = [sample for sample in samples if "database" not in sample.columns]
        table = path and (path if get_suffix(path) in TABLE_SUFFIXES else find_manifest(path))
        if not path or table or dataset.get("labels"):
            # A scan that is listed without a subject is named after its id.
            inferred_samples = [
                sample for sample in inferred_samples if sample.subject == sample.id
            ]
        if inferred_samples and table and table.name != TABLE_FILE:
            stated_names = {row.get("subject") for row in read_table(table, (), COLUMNS)}
            inferred_samples = [
                sample for sample in inferred_samples if sample.subject not in stated_names
            ]
    return samples, {sample.subject_key for sample in inferred_samples if subject is None}


def check_inferred_subjects(samples: Sequence[BiometricSample], gallery: Gallery) -> set[str]:
    """Raise if an inferred name is a placeholder, or is already enrolled from other files.

    Args:
        samples: The samples whose subjects were inferred.
        gallery: The gallery, which need not exist.

    Returns:
        The normalised names that are not enrolled yet.
    """
    samples_by_name = defaultdict(list)
    for sample in samples:
        samples_by_name[sample.subject_key].append(sample)
    new_names = set()
    for name, group in samples_by_name.items():
        subject, sample_id = group[0].subject, group[0].id
        if is_placeholder(subject):
            raise FexframeError(
                f"{sample_id}: the file name gives the subject '{subject}', a placeholder; "
                "pass --subject NAME, or a table with the columns path and subject"
            )
        try:
            entry = gallery.read_subject(subject)
        except FexframeError:
            continue  # `enroll` reports the damaged file as this subject's failure
        if not entry or not entry.enrolled:
            new_names.add(name)
        elif entry.enrolled.keys().isdisjoint(map(compute_source_digest, group)):
            raise FexframeError(
                f"{sample_id}: the file name gives the subject '{subject}', who is already "
                "enrolled from another file, so nothing was enrolled; pass --subject with that "
                "name to add to that subject or with another name for a new one, or pass a table "
                "with the columns path and subject"
            )
    return new_names


def compute_source_digest(sample: BiometricSample) -> str:
    """Return the content hash of `sample`, under which its portraits are stored."""
    return sample.record.scan.digest() if sample.record else digest(sample.photo)
