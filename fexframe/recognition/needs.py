"""Checks the inputs that descriptors require."""

import functools

from fexframe.components.factory import create
from fexframe.data import Sample
from fexframe.kinds import Needs, Renderer


@functools.cache
def get_texture_renderer() -> Renderer:
    """Return the only renderer whose image a photograph can replace."""
    renderer: Renderer = create("renderer", "texture")
    return renderer


def requires_scan(needs: Needs) -> bool:
    """Return whether `needs` includes an input that a photograph cannot supply."""
    return needs.shape or any(renderer != get_texture_renderer() for renderer in needs.pictures)


def satisfies_needs(sample: Sample, needs: Needs) -> bool:
    """Return whether `sample` has every image in `needs`, and the shape if that is required."""
    has_images = all(renderer in sample.pictures for renderer in needs.pictures)
    return has_images and (sample.shape is not None or not needs.shape)
