"""Crops or renders the images of one biometric sample, on a worker.

Each request is cached and fails separately, so one renderer's images never depend on another's.
"""

import functools
import time
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from fexframe.cache import Cache, make_cache_key
from fexframe.components.validation import locate_validated_eyes
from fexframe.data import Array, Face, Image, Landmarks, Registered, Scan, Template
from fexframe.digests import digest
from fexframe.errors import Failure
from fexframe.geometry.anchors import nearest_anchors
from fexframe.geometry.frames import normalise_face
from fexframe.geometry.units import get_declared_unit
from fexframe.imaging.portraits import (
    EYE_CORNERS,
    compute_eye_centres,
    crop_portrait,
    render_portraits,
)
from fexframe.io.images import read_image
from fexframe.io.limits import open_input
from fexframe.kinds import EyeFinder, Needs, Renderer
from fexframe.matching.job import load_registered
from fexframe.matching.results import Match, ScanFailure
from fexframe.matching.scan_loading import (
    get_supplied_landmarks,
    load_corresponding_face,
    load_face,
)
from fexframe.matching.settings import MatchSettings
from fexframe.recognition.needs import get_texture_renderer
from fexframe.recognition.samples import BiometricSample
from fexframe.recognition.settings import Simulation
from fexframe.recognition.simulation import build_rest_mesh, simulate_samples
from fexframe.studies.head_quality import head_quality
from fexframe.workers.cached_map import CacheEntry

type Stage = Literal["photo", "scan", "simulation", "quality"]

type RenderResult = CacheEntry | Failure
"""The stage's CPU `seconds`, and its `output` unless that requires colour that the scan lacks."""


@attrs.frozen
class RenderRequest:
    """One renderer's images from one stage. A simulation without a renderer gives the shapes."""

    stage: Stage
    renderer: Renderer | None = None


def list_render_requests(
    sample: BiometricSample, needs: Needs, simulate: bool
) -> list[RenderRequest]:
    """Return the requests that supply `needs` from `sample`, with simulation if `simulate`."""
    requests = []
    for renderer in needs.pictures:
        if sample.photo and renderer == get_texture_renderer():
            requests.append(RenderRequest("photo", renderer))
        elif sample.record:
            requests.append(RenderRequest("scan", renderer))
    if simulate:
        requests += [RenderRequest("simulation", renderer) for renderer in needs.pictures]
        requests += [RenderRequest("simulation")] * needs.shape + [RenderRequest("quality")]
    return requests


@attrs.frozen(eq=False, slots=False)
class RenderJob:
    """The inputs of one sample's render requests."""

    sample: BiometricSample
    match: Match | ScanFailure | None
    eye_finder: EyeFinder
    match_settings: MatchSettings | None
    template: Template | None
    simulation: Simulation | None

    def compute_keys(
        self, requests: Sequence[RenderRequest], cache: Cache
    ) -> tuple[dict[RenderRequest, str | None], dict[RenderRequest, Failure]]:
        """Return the keys of `requests` in `cache`, and the failures of those without a key."""
        if not cache.folder:  # avoids hashing the source code
            return dict.fromkeys(requests), {}
        compute_stage_key = functools.cache(self._compute_stage_key)
        keys: dict[RenderRequest, str | None] = {}
        failures = {}
        for request in requests:
            try:
                keys[request] = make_cache_key(compute_stage_key(request.stage), request.renderer)
            except Exception as error:
                failures[request] = Failure.from_error(error)
        return keys, failures

    def run(self, requests: Sequence[RenderRequest]) -> dict[RenderRequest, RenderResult]:
        """Compute `requests`. Those of one stage share a mesh and its projection."""
        results: dict[RenderRequest, RenderResult] = {}
        for stage in dict.fromkeys(request.stage for request in requests):
            renderers = [request.renderer for request in requests if request.stage == stage]
            results |= self._run_stage(stage, renderers)
        return results

    def _run_stage(
        self, stage: Stage, renderers: Sequence[Renderer | None]
    ) -> dict[RenderRequest, RenderResult]:
        """Run `renderers` together. After an error, run each alone to isolate the faulty one."""
        results: dict[RenderRequest, RenderResult] = {}
        start_time = time.process_time()
        try:
            outputs = self._compute_outputs(stage, renderers)
        except Exception as error:
            if len(renderers) == 1:
                return {RenderRequest(stage, renderers[0]): Failure.from_error(error)}
            for renderer in renderers:
                results |= self._run_stage(stage, [renderer])
            return results
        seconds = time.process_time() - start_time
        for renderer in renderers:
            entry = {"output": outputs[renderer]} if renderer in outputs else {}
            results[RenderRequest(stage, renderer)] = entry | {"seconds": seconds}
        return results

    def _compute_stage_key(self, stage: Stage) -> str:
        if stage in ("simulation", "quality"):
            assert isinstance(self.match, Match)
            return make_cache_key(stage, self.match.key, self.simulation)
        record, photo, settings = self.sample.record, self.sample.photo, self.match_settings
        scan_key = record and (
            record.scan.digest(),
            record.in_correspondence,
            self._get_supplied_landmarks(),
        )
        if stage == "photo":
            assert photo
            with open_input(photo):  # converts an OSError to a message that names the file
                photo_digest = digest(photo)
            return make_cache_key(stage, photo_digest, self.sample.eyes, self.eye_finder, scan_key)
        assert settings and self.template
        pose_inputs = settings.preprocessors, settings.landmarker, self.template.digest
        return make_cache_key(stage, scan_key, pose_inputs)

    def _get_supplied_landmarks(self) -> Landmarks:
        record, settings = self.sample.record, self.match_settings
        return get_supplied_landmarks(record, settings) if record and settings else {}

    def _compute_outputs(
        self, stage: Stage, renderers: Sequence[Renderer | None]
    ) -> dict[object, Any]:
        if stage == "photo":
            return {get_texture_renderer(): self._crop_photo()}
        if stage == "quality":
            assert self.simulation
            rest_mesh = build_rest_mesh(self._registered, self.simulation)
            return {None: attrs.asdict(head_quality(self._registered, rest_mesh))}
        has_colour = self._face.mesh.has_colour
        usable_renderers = tuple(
            renderer
            for renderer in renderers
            if renderer is not None and (has_colour or renderer != get_texture_renderer())
        )
        if stage == "scan":
            return render_portraits(self._face, usable_renderers)
        assert self.simulation
        needs = Needs(shape=None in renderers, pictures=usable_renderers)
        samples = list(simulate_samples(self._registered, self.simulation, needs))
        outputs: dict[object, Any] = {
            renderer: np.array([sample.pictures[renderer] for sample in samples])
            for renderer in usable_renderers
        }
        if needs.shape:
            outputs[None] = np.array([sample.shape for sample in samples])
        return outputs

    def _crop_photo(self) -> Image:
        assert self.sample.photo
        image, eyes, record = read_image(self.sample.photo), self.sample.eyes, self.sample.record
        if eyes is None and record:
            eyes = _locate_eyes_on_texture(image, record.scan, self._get_supplied_landmarks())
        if eyes is None:
            eyes = locate_validated_eyes(self.eye_finder, image)
        return crop_portrait(image, eyes)

    @functools.cached_property
    def _registered(self) -> Registered:
        assert isinstance(self.match, Match) and self.match_settings and self.template
        return load_registered(self.match, self.match_settings, self.template)

    @functools.cached_property
    def _face(self) -> Face:
        """The normalised face. A match gives the same face, and saves the landmark detection."""
        record, template, settings = self.sample.record, self.template, self.match_settings
        assert record and template and settings
        if isinstance(self.match, Match):
            return self._registered.face
        if record.in_correspondence:
            face = load_corresponding_face(record, template)
        else:
            face = load_face(record, settings, template.face.landmarks)
        declared_unit = get_declared_unit(record, settings.unit)
        return normalise_face(face, template.face.landmarks, declared_unit).face


def _locate_eyes_on_texture(image: Array, scan: Scan, landmarks: Landmarks) -> Array | None:
    """Return the (2, 2) eye positions in `image` from `landmarks`, if it is `scan`'s texture."""
    if not landmarks.keys() >= set(EYE_CORNERS):
        return None
    mesh = scan.mesh()
    if mesh.uv is None or len(mesh.textures) != 1 or not np.array_equal(mesh.textures[0], image):
        return None
    corners = nearest_anchors(np.array([landmarks[name] for name in EYE_CORNERS]), mesh)
    uv = np.einsum("pc,pck->pk", corners.weights, mesh.uv[corners.triangle])
    pixels = (uv * (1, -1) + (0, 1)) * image.shape[1::-1] - 0.5
    return compute_eye_centres(dict(zip(EYE_CORNERS, pixels, strict=True)))
