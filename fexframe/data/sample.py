"""A descriptor's input for one scan or photograph."""

from collections.abc import Mapping

import attrs

from fexframe.data.face import Landmarks
from fexframe.data.mesh import Array
from fexframe.data.read_only import make_read_only
from fexframe.data.template import Template
from fexframe.data.view import Image
from fexframe.errors import FexframeError


@attrs.frozen(eq=False, kw_only=True)
class Sample:
    """One observation, without labels. A study sets the fields in the descriptor's `needs`.

    Its arrays are read-only, because folds and variants share them.

    Attributes:
        template: The topology of `shape` and `neutral`.
        shape: (n, 3) the aligned template vertices on the scan, in mm.
        neutral: (n, 3) the same subject's aligned neutral shape, in mm.
        supported: (n,) True where both `shape` and `neutral` are measured, not interpolated.
        landmarks: The landmarks on `shape`.
        pictures: An eye-aligned frontal portrait for each requested renderer.
    """

    template: Template | None = attrs.field(default=None, converter=make_read_only)
    shape: Array | None = attrs.field(default=None, converter=make_read_only)
    neutral: Array | None = attrs.field(default=None, converter=make_read_only)
    supported: Array | None = attrs.field(default=None, converter=make_read_only)
    landmarks: Landmarks = attrs.field(factory=dict, converter=make_read_only)
    pictures: Mapping[object, Image] = attrs.field(factory=dict, converter=make_read_only)

    @property
    def residual(self) -> Array:
        """The (n, 3) displacement from `neutral` to `shape`, in mm."""
        if self.shape is None or self.neutral is None:
            name = "shape" if self.shape is None else "neutral"
            raise FexframeError(
                f"residual needs a scan and its subject's neutral scan, but {name} is None"
            )
        return self.shape - self.neutral
