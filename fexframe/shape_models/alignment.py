"""Fits an aligner and applies it to observations."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fexframe.components.options import clone_unfitted
from fexframe.components.validation import compute_validated_alignment
from fexframe.data import Sample, Template
from fexframe.data.read_only import make_read_only
from fexframe.geometry.anchors import compute_landmark_anchors
from fexframe.kinds import Aligner
from fexframe.shape_models.observations import Observation


def fit_aligner(
    aligner: Aligner, observations: Sequence[Observation], template: Template
) -> Aligner:
    """Return a clone of `aligner` fitted to one shape per subject: the neutral, if available."""
    shapes = {item.subject: (item.neutral or item).shape for item in observations}
    aligner = clone_unfitted(aligner)
    aligner.fit(np.array(list(shapes.values())), make_read_only(template))
    return aligner


def align_observations(
    aligner: Aligner, observations: Sequence[Observation], template: Template, *, by_subject: bool
) -> list[Sample]:
    """Return an aligned sample for each of `observations`, in order.

    With `by_subject`, a subject's scans are aligned jointly with their neutral scan. Otherwise each
    scan is aligned separately, so that its `shape` is independent of the neutral scan.
    """
    indices_by_subject = defaultdict(list)
    for index, observation in enumerate(observations):
        indices_by_subject[observation.subject].append(index)
    samples, anchors = {}, compute_landmark_anchors(template)
    for indices in indices_by_subject.values():
        neutral = observations[indices[0]].neutral
        shapes = np.array(
            [*([neutral.shape] if neutral else []), *(observations[i].shape for i in indices)]
        )
        if by_subject:
            shapes = compute_validated_alignment(aligner, shapes)
        else:
            shapes = np.concatenate(
                [compute_validated_alignment(aligner, shape[None]) for shape in shapes]
            )
        neutral_shape, shapes = (shapes[0], shapes[1:]) if neutral else (None, shapes)
        landmark_sets = np.einsum("pc,spck->spk", anchors.weights, shapes[:, anchors.corners])
        for index, shape, landmarks in zip(indices, shapes, landmark_sets, strict=True):
            samples[index] = Sample(
                template=template,
                shape=shape,
                neutral=neutral_shape,
                supported=observations[index].supported,
                landmarks=dict(zip(template.face.landmarks, landmarks, strict=True)),
                pictures=observations[index].images,
            )
    return [samples[index] for index in range(len(observations))]
