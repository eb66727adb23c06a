"""Aligns a region of each shape rigidly to the template."""

import attrs
import numpy as np

from fexframe.data import Array, Template
from fexframe.geometry import fit_similarity


@attrs.define
class Example:
    """Superimposes shapes without scaling.

    Attributes:
        region: The template's region to superimpose.
    """

    region: str = "cranium"
    template: Template = attrs.field(init=False, repr=False)

    def fit(self, shapes: Array, template: Template) -> None:
        self.template = template

    def transform(self, shapes: Array) -> Array:
        indices = self.template.regions[self.region]
        target_points = self.template.vertices[indices]
        return np.array([fit_similarity(shape[indices], target_points)(shape) for shape in shapes])
