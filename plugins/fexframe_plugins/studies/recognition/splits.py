"""Splits the samples into gallery, probe and background sets, without leakage between them."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from fexframe.data import NEUTRAL, reject_cross_subject_duplicates
from fexframe.digests import digest
from fexframe.errors import FexframeError
from fexframe.io import IMAGE_FORMATS, get_suffix, normalise_name
from fexframe.recognition import (
    BiometricSample,
    ScoringMethod,
    check_columns,
    filter_samples,
    load_dataset_samples,
    load_path_samples,
    requires_scan,
    select_first_neutrals,
)
from fexframe_plugins.studies.recognition.settings import RecognitionSettings, Selection

type Samples = Sequence[BiometricSample]


@attrs.frozen(eq=False)
class RecognitionSplit:
    """The three sets of samples. `background` is empty if descriptors are fitted on `gallery`."""

    gallery: Samples = ()
    probes: Samples = ()
    background: Samples = ()
    notes: Sequence[str] = ()

    @property
    def subject_keys(self) -> list[str]:
        """The sorted, normalised names of the enrolled subjects."""
        return sorted({sample.subject_key for sample in self.gallery})

    @property
    def subjects(self) -> list[str]:
        """`subject_keys`, as the dataset spells them."""
        subjects_by_key = {sample.subject_key: sample.subject for sample in self.gallery}
        return [subjects_by_key[key] for key in self.subject_keys]

    def has_background_for(self, method: ScoringMethod) -> bool:
        """Return whether `method` can be fitted on `background`; a 3D descriptor needs scans."""
        is_3d = requires_scan(method.descriptor.needs)
        return any(sample.record or not is_3d for sample in self.background)


def build_split(settings: RecognitionSettings) -> RecognitionSplit:
    """Return the split that `settings` selects, with notes on the omitted samples."""
    samples = load_dataset_samples(settings.dataset)
    candidates, notes = filter_samples(samples, settings.enrolment.where, "enrolment.where")
    gallery = select_first_neutrals(candidates, settings.enrolment.count)
    subject_keys = {sample.subject_key for sample in gallery}
    if len(subject_keys) < 2:
        raise FexframeError(
            "recognition requires neutral scans or photographs of 2 or more subjects, "
            f"not {len(subject_keys)}"
        )
    if omitted_count := len({sample.subject_key for sample in candidates} - subject_keys):
        notes.append(f"Subjects without a neutral sample were omitted: {omitted_count}.")

    probes, probe_notes = _select_probes(settings.probes, samples, gallery)
    check_columns(probes, settings.breakdown, "breakdown")
    background, background_notes = _select_background(settings.background, samples, probes)
    notes += probe_notes + background_notes
    if overlap_count := len(subject_keys & {sample.subject_key for sample in background}):
        notes.append(f"Subjects in both the background set and the gallery: {overlap_count}.")
    if not settings.photographs:
        gallery, probes, background = map(_remove_scan_photos, (gallery, probes, background))
    return RecognitionSplit(gallery, probes, background, notes)


def _select_probes(
    selection: Selection, samples: Samples, gallery: Samples
) -> tuple[list[BiometricSample], list[str]]:
    gallery_set, notes = set(gallery), list[str]()
    if selection.path:
        candidates = load_path_samples(selection.path)
    else:
        candidates = [sample for sample in samples if sample not in gallery_set]
    if candidates:
        candidates, notes = filter_samples(candidates, selection.where, "probes.where")
    subject_keys = {sample.subject_key for sample in gallery}
    mated_probes = [sample for sample in candidates if sample.subject_key in subject_keys]
    reject_cross_subject_duplicates(
        attrs.evolve(sample.record, subject=sample.subject_key)
        for sample in (*gallery, *mated_probes)
        if sample.record
    )
    if not (probes := _remove_duplicates(mated_probes, gallery)):
        hint = "set probes.path to other photographs of them"
        if candidates and not mated_probes:
            hint = (
                f"the probes include '{candidates[0].subject}' and the gallery "
                f"'{gallery[0].subject}'"
            )
        raise FexframeError(f"there is no probe of any enrolled subject; {hint}")
    if omitted_count := len(candidates) - len(mated_probes):
        notes.append(f"Probes of non-enrolled subjects were omitted: {omitted_count}.")
    if omitted_count := len(mated_probes) - len(probes):
        notes.append(f"Probes that duplicate an enrolled sample were omitted: {omitted_count}.")
    if selection.where.keys() & {"expression", "id"}:
        return probes, notes
    probes, texture_notes = _remove_texture_sources(probes, gallery)
    return probes, notes + texture_notes


def _select_background(
    selection: Selection, samples: Samples, probes: Samples
) -> tuple[list[BiometricSample], list[str]]:
    if not selection.path and not selection.where:
        return [], []
    samples = load_path_samples(selection.path) if selection.path else samples
    candidates, notes = filter_samples(samples, selection.where, "background.where")
    if not (background := _remove_duplicates(candidates, probes)):
        raise FexframeError("background selects only probes, which must not be used for fitting")
    if omitted_count := len(candidates) - len(background):
        notes.append(f"Probes were removed from the background set: {omitted_count}.")
    return background, notes


def _remove_texture_sources(
    probes: Samples, gallery: Samples
) -> tuple[list[BiometricSample], list[str]]:
    """Remove the neutral photographs of subjects whose enrolled scan names no `photo`.

    Any of them may be the source of the scan's texture. Image content cannot decide this: a
    rendering can differ more from its source than two photographs of one session do.
    """
    subject_keys = {sample.subject_key for sample in gallery if sample.record and not sample.photo}
    independent_probes = [
        probe
        for probe in probes
        if probe.subject_key not in subject_keys or not _is_neutral_photo(probe)
    ]
    if not independent_probes:
        raise FexframeError(
            "every probe is a neutral photograph, from which the enrolled scans' textures may be "
            "made; if they are not, select them with probes.where.expression or probes.where.id"
        )
    if omitted_count := len(probes) - len(independent_probes):
        return independent_probes, [
            "Neutral photographs were omitted from the probes, since the enrolled scans' textures "
            f"may be made from them: {omitted_count}. If they are not, select them with "
            "probes.where.expression."
        ]
    return independent_probes, []


def _is_neutral_photo(sample: BiometricSample) -> bool:
    if sample.record or not sample.photo:
        return False
    label = normalise_name(sample.get_column("expression"))
    return label == NEUTRAL if label else NEUTRAL in normalise_name(sample.photo.stem)


def _remove_scan_photos(samples: Samples) -> list[BiometricSample]:
    return [attrs.evolve(sample, photo=None) if sample.record else sample for sample in samples]


def _remove_duplicates(samples: Samples, references: Samples) -> list[BiometricSample]:
    """Return the `samples` whose content differs from that of all `references`."""
    scan_digests = set(map(_digest_scan, references)) - {None}
    photo_digests = {_digest_file(sample.photo) for sample in references} - {None}
    # A photograph without a scan may also be the texture file of a reference.
    texture_paths = (path for sample in references for path in _list_texture_paths(sample))
    image_digests = photo_digests | (set(map(_digest_file, texture_paths)) - {None})
    return [
        sample
        for sample in samples
        if _digest_scan(sample) not in scan_digests
        and _digest_file(sample.photo) not in (photo_digests if sample.record else image_digests)
    ]


def _list_texture_paths(sample: BiometricSample) -> list[Path]:
    paths = sample.record.scan.paths() if sample.record else ()
    return [path for path in paths if get_suffix(path) in IMAGE_FORMATS]


def _digest_scan(sample: BiometricSample) -> str | None:
    try:
        return sample.record.scan.digest() if sample.record else None
    except FexframeError, OSError:
        return None  # preprocessing reports the error


def _digest_file(path: Path | None) -> str | None:
    try:
        return digest(path) if path else None
    except OSError:
        return None
