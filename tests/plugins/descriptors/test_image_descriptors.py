import cv2
import numpy as np
import pytest
from skimage.feature import local_binary_pattern

from fexframe import FexframeError, Sample, create
from fexframe.io.images import read_image
from fexframe_plugins.descriptors.binary_patterns import build_uniform_bin_table, compute_lbp_codes
from fexframe_plugins.descriptors.lbp_3d import compute_depth_codes


def build_samples(images):
    renderer = create("renderer", "texture")
    return [
        Sample(pictures={renderer: np.atleast_3d(image).astype(np.float32)}) for image in images
    ]


@pytest.fixture(scope="module")
def images():
    """Return smoothed noise images with integer grey levels, so that neighbours often tie."""
    noise_images = np.random.default_rng(0).normal(20, 15, (12, 80, 64))
    return np.round([cv2.GaussianBlur(noise, None, 1.5) for noise in noise_images]).astype(np.uint8)


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_lbp_codes_match_scikit_image(images, radius):
    interior = (slice(radius, -radius),) * 2
    for image in images[:3]:
        codes = compute_lbp_codes(image, radius)
        assert np.array_equal(codes, local_binary_pattern(image, 8, radius)[interior])
        expected_bins = local_binary_pattern(image, 8, radius, "nri_uniform")[interior]
        assert np.array_equal(build_uniform_bin_table()[codes], expected_bins)


def test_lbp_histograms_are_regional_and_weighted(images):
    samples = build_samples(images[:1])
    features = create("descriptor", "lbp", grid=[2, 3], equalise=False).transform(samples)
    bins = build_uniform_bin_table()[compute_lbp_codes(images[0], 2)[38:, 40:]].ravel()
    assert features[0, -59:] == pytest.approx(np.bincount(bins, minlength=59) / bins.size)
    histograms = create("descriptor", "lbp", weighting=1).transform(samples).reshape(7, 7, 59)
    assert histograms.sum(2)[1] == pytest.approx([2, 4, 4, 1, 4, 4, 2], abs=1e-5)


def test_lbp_rejects_grid_larger_than_image(images):
    with pytest.raises(FexframeError, match=r"grid must not exceed .* got \(99, 2\)"):
        create("descriptor", "lbp", grid=[99, 2]).transform(build_samples(images[:1]))


def test_eigenfaces_equalisation_removes_gamma_change(images):
    def compute_relative_change(equalise):
        descriptor = create("descriptor", "eigenfaces", equalise=equalise, drop=0)
        descriptor.fit(build_samples(images / 50), ["a"] * 12)
        image = images[0] / 50
        features, gamma_features = descriptor.transform(build_samples([image, image**2]))
        return np.linalg.norm(features - gamma_features) / np.linalg.norm(features)

    assert compute_relative_change(True) < 0.2 * compute_relative_change(False)


def test_eigenfaces_drop_components_after_variance_cutoff(images):
    samples, descriptor = build_samples(images), create("descriptor", "eigenfaces", equalise=False)
    descriptor.fit(samples, ["a"] * 12)
    rows = images.reshape(12, -1) - images.reshape(12, -1).mean(0)
    left_vectors, singular_values, _ = np.linalg.svd(rows, full_matrices=False)
    count = np.searchsorted(np.cumsum(singular_values**2) / np.sum(singular_values**2), 0.9) + 1
    expected = np.abs(left_vectors * singular_values)[:, 3:count]
    assert np.abs(descriptor.transform(samples)) == pytest.approx(expected, abs=0.01)
    with pytest.raises(FexframeError, match="more than drop = 3"):
        descriptor.fit(samples[:3], ["a"] * 3)


def test_eigenfaces_centre_features_with_uncentred_decomposer(images):
    descriptor = create("descriptor", "eigenfaces", basis={"use": "pca", "components": 5}, drop=0)
    descriptor.fit(samples := build_samples(images), ["a"] * 12)
    assert descriptor.transform(samples).mean(0) == pytest.approx(np.zeros(5), abs=1e-4)


def test_fisherfaces_reject_one_image_per_subject(images):
    with pytest.raises(FexframeError, match="several images per subject"):
        create("descriptor", "fisherfaces").fit(build_samples(images), list("abcdefghijkl"))


def test_depth_codes_encode_sign_and_three_magnitude_bits():
    # Anticlockwise from the right, the differences are 5, -2, 0, 20, -7, 1, -1 and 4.
    depth = 100 + np.array([[20, 0, -2], [-7, 0, 5], [1, -1, 4.0]])
    expected_codes = [0b10101101, 0b10011001, 0b00011010, 0b01111001]
    assert compute_depth_codes(depth, 1).ravel().tolist() == expected_codes


@pytest.mark.parametrize(
    ("name", "options", "distance", "opencv_accuracy"),
    [
        ("eigenfaces", {"drop": 0}, "cosine", 0.9),
        ("fisherfaces", {}, "cosine", 0.815),
        ("lbp", {}, "chi-square", 0.92),
    ],
)
def test_descriptors_reach_opencv_accuracy_on_orl(shared, name, options, distance, opencv_accuracy):
    gallery, probes = (
        build_samples(
            read_image(shared / f"data/orl/s{subject}/{number}.pgm")
            for subject in range(1, 41)
            for number in image_numbers
        )
        for image_numbers in (range(1, 6), range(6, 11))
    )
    subject_indices = np.arange(200) // 5
    labels = [f"{index:02}" for index in subject_indices]
    descriptor = create("descriptor", name, equalise=False, **options)
    descriptor.fit(gallery, labels)
    classifier = create("classifier", "nearest", distance=distance)
    classifier.fit(descriptor.transform(gallery), labels)
    predictions = classifier.scores(descriptor.transform(probes)).argmax(1)
    assert np.mean(predictions == subject_indices) >= opencv_accuracy
