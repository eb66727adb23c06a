"""The task that matches one scan in a worker process."""

import functools
import time

import attrs
import numpy as np

from fexframe.components.options import make_equality_key
from fexframe.components.validation import compute_validated_match
from fexframe.data import LANDMARKS, Face, Record, Registered, Template
from fexframe.geometry.frames import (
    NormalisedFace,
    measure_face_size,
    normalise_face,
    normalise_template,
)
from fexframe.geometry.transforms import Similarity, fit_similarity
from fexframe.geometry.units import ScanUnit, format_unit_ambiguity, get_declared_unit, resolve_unit
from fexframe.matching.landmark_cache import CachedLandmarker
from fexframe.matching.quality import measure_match_quality
from fexframe.matching.results import Match
from fexframe.matching.scan_loading import (
    apply_stated_unit,
    load_corresponding_face,
    load_face,
    preprocess_mesh,
    require_unchanged,
    select_standard_landmarks,
)
from fexframe.matching.settings import MatchSettings
from fexframe.matching.template_selection import load_stored_support
from fexframe.matching.thresholds import format_quality_warning
from fexframe.matching.thumbnail import render_thumbnail
from fexframe.workers.cached_map import CacheEntry

# Expressions and landmark errors change a face's measured size by less than this ratio.
_MAX_SAME_SIZE_RATIO = 1.2


@attrs.frozen(eq=False)
class MatchJob:
    """Matches `record` to `source`, a match of the same subject, or to the template if None."""

    record: Record
    scan_digest: str
    key: str
    source: Match | None
    settings: MatchSettings
    template: Template
    landmarker: CachedLandmarker

    def run(self) -> CacheEntry:
        match = self._compute_match()
        require_unchanged(self.record, self.scan_digest)
        self.landmarker.save_new_entry()
        return match.to_cache_entry()

    def _compute_match(self) -> Match:
        template, reference_landmarks = self.template, self.template.face.landmarks
        source_key = self.source.key if self.source else make_equality_key(self.settings.matcher)
        source = _load_source(_SourceKey(source_key, template, self))
        start_time = time.process_time()
        if self.record.in_correspondence:
            scan_face = load_corresponding_face(self.record, template)
            normalised, unit_warning = self._normalise_face(scan_face)
            face, support_mask = normalised.face, load_stored_support(self.record)
            support_mask = (
                np.ones(len(template.vertices), bool) if support_mask is None else support_mask
            )
            result = Registered(source.template, face, face.mesh.vertices, support_mask)
        else:
            settings = attrs.evolve(self.settings, landmarker=self.landmarker)
            scan_face = load_face(self.record, settings, reference_landmarks, with_contours=True)
            normalised, unit_warning = self._normalise_face(scan_face)
            face = normalised.face
            matcher_face = (
                face if _uses_contour_points(self.settings) else _drop_contour_points(face)
            )
            result = compute_validated_match(self.settings.matcher, source, matcher_face)
            result = attrs.evolve(result, face=face)
        seconds = time.process_time() - start_time + self.landmarker.saved_seconds
        true_scale = normalised.true_scale
        is_size_known = bool(
            self.source
            and self.source.unit.millimetres
            and normalised.unit.millimetres
            and self.source.true_scale == true_scale
        )
        metrics = measure_match_quality(
            source, result, has_scans=not self.record.in_correspondence, is_size_known=is_size_known
        )
        scale_transform = Similarity(scale=true_scale)
        if self.source and normalised.unit.millimetres is None:
            # Each scan of unknown unit has an arbitrary scale; the rigid cranium determines it.
            cranium = template.regions["cranium"]
            fit = fit_similarity(
                result.vertices[cranium], self.source.vertices[cranium], scale=None
            )
            scale_transform, true_scale = Similarity(scale=fit.scale), self.source.true_scale
        quality = {**result.quality, **metrics}
        quality |= {name: true_scale * quality[name] for name in quality if name.endswith("_mm")}
        points = scale_transform.transform_landmarks(face.landmarks)
        return Match(
            record=self.record,
            key=self.key,
            frame=normalised.frame.compose_with(scale_transform),
            vertices=scale_transform(result.vertices),
            supported=result.supported,
            landmarks=select_standard_landmarks(points),
            contour_points={name: points[name] for name in points if name not in LANDMARKS},
            is_winding_reversed=not np.array_equal(face.mesh.triangles, scan_face.mesh.triangles),
            quality=quality,
            reason=format_quality_warning(metrics) or unit_warning,
            thumbnail=render_thumbnail(result),
            seconds=seconds,
            unit=normalised.unit,
            true_scale=true_scale,
        )

    def _normalise_face(self, scan_face: Face) -> tuple[NormalisedFace, str]:
        """Return `scan_face` at the size of the source, and any warning about its unit."""
        reference_landmarks, source = self.template.face.landmarks, self.source
        face_size = measure_face_size(scan_face.landmarks, reference_landmarks)
        declared_unit = get_declared_unit(self.record, self.settings.unit)
        source_size = measure_face_size(source.landmarks, reference_landmarks) if source else 0.0
        if (
            source
            and not declared_unit
            and _is_same_size(face_size * source.frame.scale / source_size)
        ):
            # An expression must not move a face across the boundary between two units.
            declared_unit = ScanUnit(source.unit.name)
        unit = resolve_unit(face_size, declared_unit)
        true_scale = None
        if source and unit.millimetres:
            # A child who grew between two scans is matched at the size of the source.
            growth = face_size * unit.millimetres / source_size
            true_scale = source.true_scale * (1 if _is_same_size(growth) else growth)
        unit_warning = "" if declared_unit else format_unit_ambiguity(face_size, unit)
        return normalise_face(scan_face, reference_landmarks, unit, true_scale), unit_warning


def _uses_contour_points(settings: MatchSettings) -> bool:
    return getattr(settings.matcher, "uses_contour_points", False)


def _drop_contour_points(face: Face) -> Face:
    return Face(face.mesh, select_standard_landmarks(face.landmarks))


def _is_same_size(size_ratio: float) -> bool:
    return 1 / _MAX_SAME_SIZE_RATIO < size_ratio < _MAX_SAME_SIZE_RATIO


def load_registered(match: Match, settings: MatchSettings, template: Template) -> Registered:
    """Reload the scan of `match`, and return both normalised to adult size."""
    mesh, settings = match.record.scan.mesh(), apply_stated_unit(match.record, settings)
    scale_transform = Similarity(scale=1 / match.true_scale)
    frame = match.frame.compose_with(scale_transform)
    mesh = frame.transform_mesh(
        mesh if match.record.in_correspondence else preprocess_mesh(mesh, settings)
    )
    return Registered(
        normalise_template(template),
        Face(
            mesh.reversed() if match.is_winding_reversed else mesh,
            scale_transform.transform_landmarks(match.landmarks),
        ),
        scale_transform(match.vertices),
        match.supported,
        match.quality,
        match.true_scale,
    )


@attrs.frozen
class _SourceKey:
    """Equal for all jobs with one source, so that a worker loads the source once.

    It differs between matchers, because a matcher may mutate its source.
    """

    key: object
    template: Template
    job: MatchJob = attrs.field(eq=False)


@functools.lru_cache(maxsize=2)
def _load_source(source_key: _SourceKey) -> Registered:
    job = source_key.job
    if job.source is None:
        return Registered.of_template(normalise_template(job.template))
    source = job.source
    if _uses_contour_points(job.settings):
        source = attrs.evolve(source, landmarks={**source.landmarks, **source.contour_points})
    return load_registered(source, job.settings, job.template)
