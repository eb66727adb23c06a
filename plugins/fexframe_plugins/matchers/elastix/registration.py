"""Multi-level B-spline registration of several pairs of images at once, by itk-elastix."""

from collections.abc import Sequence
from typing import Any

import attrs
import cv2
import numpy as np
import scipy
from attrs.validators import ge, le

from fexframe.data import Array
from fexframe.errors import ScanError

MUTUAL_INFORMATION = "NormalizedMutualInformation"
CORRELATION = "AdvancedNormalizedCorrelation"
_STEP_GAIN = 0.5


@attrs.frozen(eq=False)
class Feature:
    """A square float32 image, the elastix metric that compares it, and that metric's weight."""

    image: Array
    metric: str
    weight: float


@attrs.frozen(kw_only=True)
class Schedule:
    """How the warp is optimised. Each level doubles the resolution of the images and of the grid.

    Attributes:
        levels: The number of levels.
        shrink: The downsampling factor of the last level.
        cells: Cells of the B-spline grid along a side of the square, at the last level.
        iterations: Gradient steps at each level.
        samples: Random pixels per step.
    """

    levels: int = attrs.field(default=4, validator=[ge(1), le(6)])
    shrink: int = attrs.field(default=2, validator=[ge(1), le(8)])
    cells: int = attrs.field(default=32, validator=[ge(2), le(128)])
    iterations: int = attrs.field(default=60, validator=ge(1))
    samples: int = attrs.field(default=1000, validator=ge(100))


def register_images(
    fixed: Sequence[Feature],
    moving: Sequence[Feature],
    mask: Array,
    bending: float,
    schedule: Schedule,
    pixels: Array,
) -> Array:
    """Map the (p, 2) columns and rows `pixels` from the `fixed` images to the `moving` images.

    Only the fixed pixels within `mask` are compared. `bending` weighs the warp's bending energy.
    """
    import itk

    size = len(mask) // schedule.shrink

    def downsample_image(image: Array) -> Array:
        return np.asarray(cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA))

    pairs = [
        [itk.image_from_array(downsample_image(feature.image)) for feature in pair]
        for pair in zip(fixed, moving, strict=True)
    ]
    # The bending penalty is a metric too, and each metric needs a pair of images and a mask.
    method = itk.ElastixRegistrationMethod.New(*pairs[0])
    for fixed_image, moving_image in (*pairs[1:], pairs[0]):
        method.AddFixedImage(fixed_image)
        method.AddMovingImage(moving_image)
    mask_image = itk.image_from_array(downsample_image(mask.astype(np.uint8)))
    for _ in range(len(pairs) + 1):
        method.AddFixedMask(mask_image)
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(_build_parameter_map(fixed, bending, schedule, size))
    method.SetParameterObject(parameters)
    # One thread makes the summation order deterministic; scans run in parallel instead.
    method.SetNumberOfThreads(1)
    method.SetLogToConsole(False)
    try:
        method.UpdateLargestPossibleRegion()
    except RuntimeError as error:
        raise ScanError("elastix could not register the scan's feature images") from error
    transform, scale = method.GetTransformParameterObject().GetParameterMap(0), size / len(mask)
    return (_transform_points(transform, (pixels + 0.5) * scale - 0.5) + 0.5) / scale - 0.5


def _build_parameter_map(
    features: Sequence[Feature], bending: float, schedule: Schedule, size: int
) -> dict[str, list[str]]:
    metric_count, spacing = len(features) + 1, size / schedule.cells
    # Bending energy in pixels falls with the square of the image's size.
    weights = [*(feature.weight for feature in features), bending * size**2 / 1000]
    values: dict[str, Any] = {
        "Registration": "MultiMetricMultiResolutionRegistration",
        "Metric": [*(feature.metric for feature in features), "TransformBendingEnergyPenalty"],
        **{f"Metric{index}Weight": weight for index, weight in enumerate(weights)},
        "NumberOfHistogramBins": 16,
        "FixedImagePyramid": ["FixedRecursiveImagePyramid"] * metric_count,
        "MovingImagePyramid": ["MovingRecursiveImagePyramid"] * metric_count,
        "Interpolator": ["LinearInterpolator"] * metric_count,
        # The plain "Random" sampler ignores the seed.
        "ImageSampler": ["RandomSparseMask"] * metric_count,
        "NumberOfResolutions": schedule.levels,
        "NumberOfSpatialSamples": schedule.samples,
        "NewSamplesEveryIteration": "true",
        "RandomSeed": 1,
        "ErodeMask": "false",
        "Transform": "RecursiveBSplineTransform",
        "FinalGridSpacingInPhysicalUnits": spacing,
        "Optimizer": "AdaptiveStochasticGradientDescent",
        # The metrics are normalised, so one gain suits all scans. An estimated gain grows without
        # bound on low-contrast images, until the bending penalty oscillates.
        "AutomaticParameterEstimation": "false",
        "SP_a": _STEP_GAIN * size * spacing * 2.0 ** np.arange(schedule.levels)[::-1],
        "SP_A": 20,
        "SP_alpha": 1,
        "MaximumNumberOfIterations": schedule.iterations,
        "WriteResultImage": "false",
    }
    return {key: [str(item) for item in np.atleast_1d(value)] for key, value in values.items()}


def _transform_points(transform: Any, pixels: Array) -> Array:
    """Evaluates the B-spline here, because transformix writes files to the working directory."""
    origin, spacing, size, coefficients = (
        np.array(transform[key], float)
        for key in ("GridOrigin", "GridSpacing", "GridSize", "TransformParameters")
    )
    grids = coefficients.reshape(2, int(size[1]), int(size[0]))
    grid_coordinates = ((pixels - origin) / spacing).T[::-1]
    displacements = [
        scipy.ndimage.map_coordinates(grid, grid_coordinates, prefilter=False, mode="nearest")
        for grid in grids
    ]
    return np.asarray(pixels + np.stack(displacements, 1))
