"""The `cascade` component. Each method imports lazily, since none needs the others' modules."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import attrs

from fexframe.data import LANDMARKS, Array, Landmarks, Mesh, Scan


@attrs.frozen
class Cascade:
    """Finds the face by its shape, in any pose and unit, then each point by shape and colour.

    It also finds the eyes in a photograph of a roughly frontal face.

    Attributes:
        model: A file from `fexframe train-landmarker`, in place of the built-in model.
        colour: Use the scan's colour where it has any. Turn it off for false colour.
        eye_model: A file from `fexframe train-eyes`, in place of the built-in one for photographs.
    """

    model: Path | None = None
    colour: bool = True
    eye_model: Path | None = None

    def __attrs_post_init__(self) -> None:
        if self.model:
            from fexframe_plugins.landmarkers.cascade.model import load_model

            load_model(self.model)
        if self.eye_model:
            from fexframe_plugins.landmarkers.cascade.eyes.refiner import load_weights

            load_weights(self.eye_model)

    def locate(self, mesh: Mesh) -> Landmarks:
        points = self.locate_with_contours(mesh)
        return {name: points[name] for name in LANDMARKS}

    def locate_with_contours(self, mesh: Mesh) -> Landmarks:
        """The 17 landmarks, then those of the contour points `ibug_N` that are on the scan.

        A version 1 model gives only the 17.
        """
        from fexframe_plugins.landmarkers.cascade.inference import locate_points
        from fexframe_plugins.landmarkers.cascade.model import BUILT_IN_MODEL_PATH, load_model

        return locate_points(mesh, load_model(self.model or BUILT_IN_MODEL_PATH), self.colour)

    def eyes(self, photo: Array) -> Array:
        from fexframe_plugins.landmarkers.cascade.eyes.finder import find_eyes
        from fexframe_plugins.landmarkers.cascade.eyes.refiner import (
            BUILT_IN_EYE_MODEL_PATH,
            load_weights,
        )

        return find_eyes(photo, load_weights(self.eye_model or BUILT_IN_EYE_MODEL_PATH))

    def train(
        self, scans: Sequence[Scan], views: int, seed: int, advance: Callable[[], object]
    ) -> bytes:
        """A file for `model`, from about `views` augmented copies of scans with all 17 points."""
        from fexframe_plugins.landmarkers.cascade.model import serialise_model
        from fexframe_plugins.landmarkers.cascade.training import train_model

        return serialise_model(train_model(scans, views, seed, advance))

    def train_eyes(self, photos: Iterable[tuple[Array, Array]], views: int, seed: int) -> bytes:
        """A file for `eye_model`, from `views` augmented images, at least one a photograph."""
        from fexframe_plugins.landmarkers.cascade.eyes.training import train_eyes

        return train_eyes(photos, views, seed)
