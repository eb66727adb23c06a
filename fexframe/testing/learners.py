"""The contracts of the kinds that are fitted to many samples."""

import functools
from typing import Any

import attrs
import numpy as np

from fexframe.components import validation
from fexframe.data import Array, Sample
from fexframe.io.templates import load_template
from fexframe.kinds import Needs
from fexframe.testing.contract import (
    MethodContract,
    expect,
    expect_close,
    expect_near,
    expect_type,
)
from fexframe.testing.inputs import (
    EXPRESSIONS,
    TEST_RIGID_TRANSFORM,
    build_test_samples,
    get_test_labels,
    get_test_shapes,
)

_ROUNDING_TOLERANCE = 1e-3


class AlignerContract(MethodContract):
    def build_inputs(self) -> tuple[Any, ...]:
        return get_test_shapes()[1:, 0], load_template(), get_test_shapes()[0]

    def call_component(self, component: Any, *inputs: Any) -> Any:
        component.fit(*inputs[:2])
        return validation.compute_validated_alignment(component, inputs[2])

    def check_returns(self) -> None:
        """transform() returns a finite array of the shape of its argument."""
        _ = self.result  # `call_component` validates it

    def check_order(self) -> None:
        """The result is invariant to the order of subjects, and of scans after the first."""
        neutrals, template, scans = self.build_inputs()
        order = [0, *range(len(scans) - 1, 0, -1)]
        result = self.run_on_copies(neutrals[::-1], template, scans[order])
        expect_near(result, self.result[order], 0.1, "for reordered scans")

    def check_rigid(self) -> None:
        """The result is invariant to a rigid motion of the scans, within 0.1 mm."""
        neutrals, template, scans = self.build_inputs()
        result = self.run_on_copies(neutrals, template, TEST_RIGID_TRANSFORM(scans))
        expect_near(result, self.result, 0.1, "for moved scans")


class DecomposerContract(MethodContract):
    def build_inputs(self) -> tuple[Any, ...]:
        residuals = get_test_shapes()[:, 1:] - get_test_shapes()[:, :1]
        labels = get_test_labels()
        return residuals[:, :, ::10].reshape(len(labels), -1), labels

    def call_component(self, component: Any, *inputs: Any) -> Any:
        return validation.compute_validated_basis(component, *inputs)

    def check_returns(self) -> None:
        """decompose() returns a Basis of the rows' dimension, with variances and groups."""
        basis, dimension = self.result, self.build_inputs()[0].shape[1]
        expect(len(basis), "decompose() must return at least one component")
        validation.validate_array(self.component, basis.origin, (dimension,), "origin")
        validation.validate_array(self.component, basis.variances, (len(basis),), "variances")
        expect(len(basis.groups) == len(basis), "groups must have one entry for each component")

    def check_unit_length(self) -> None:
        """Each component has length 1."""
        norms = np.linalg.norm(self.result.components, axis=1)
        expect(
            np.allclose(norms, 1, atol=_ROUNDING_TOLERANCE),
            f"component lengths must be 1, not {norms.min():.3g} to {norms.max():.3g}",
        )

    def check_order(self) -> None:
        """The span of the basis is invariant to the order of the rows."""
        rows, labels = self.build_inputs()
        bases = self.run_on_copies(rows[::-1], labels[::-1]), self.result
        actual, expected = (basis.instance(basis.project(rows)) for basis in bases)
        expect_close(actual, expected, 0.01, "for reversed rows")


class _PredictorContract(MethodContract):
    """Fits to the first two inputs, and returns one row for each item of the third."""

    def check_order(self) -> None:
        """A sample's row is independent of its index and of the other samples in the batch."""
        training_data, labels, test_data = self.build_inputs()
        rows = self.run_on_copies(training_data, labels, test_data[:0:-1])
        expect_close(
            rows, self.result[:0:-1], _ROUNDING_TOLERANCE, "for a reversed subset of the samples"
        )


class DescriptorContract(_PredictorContract):
    def call_component(self, component: Any, *inputs: Any) -> Any:
        component.fit(*inputs[:2])
        return validation.compute_validated_features(component, inputs[2])

    @functools.cached_property
    def _samples(self) -> list[Sample]:
        return build_test_samples(self.component.needs)

    def build_inputs(self) -> tuple[Any, ...]:
        class_count = len(EXPRESSIONS)
        test_data = self._samples[:class_count]
        if not self.component.needs.neutral:
            test_data = [attrs.evolve(sample, neutral=None) for sample in test_data]
        return self._samples[class_count:], get_test_labels()[class_count:], test_data

    def check_returns(self) -> None:
        """Given only the fields in `needs`, transform() returns a finite row for each sample."""
        expect_type(getattr(self.component, "needs", None), Needs, "needs")
        expect(self.result.size, "transform() must return at least one feature")

    def check_varies(self) -> None:
        """Different expressions have different features."""
        expect((self.result != self.result[0]).any(), "every sample has the same features")


class ClassifierContract(_PredictorContract):
    """Uses three separable clusters of positive features, which suit any distance."""

    def call_component(self, component: Any, *inputs: Any) -> Any:
        component.fit(*inputs[:2])
        return validation.compute_validated_scores(component, inputs[2], len(EXPRESSIONS))

    def build_inputs(self) -> tuple[Any, ...]:
        return _generate_clusters(12, seed=0), list(EXPRESSIONS * 12), _generate_clusters(2, seed=1)

    def check_returns(self) -> None:
        """scores() returns a finite number for each sample and class."""
        expect(np.isfinite(self.result).all(), "scores() must be finite")

    def check_columns(self) -> None:
        """For separable classes, the highest score is in the column of the sorted label."""
        predicted_labels = np.array(sorted(EXPRESSIONS))[self.result.argmax(1)]
        is_correct = tuple(predicted_labels) == EXPRESSIONS * 2
        expect(
            is_correct,
            "columns must follow sorted(set(labels)), and higher must mean more probable",
        )


def _generate_clusters(cluster_size: int, seed: int) -> Array:
    centres = np.tile(np.eye(len(EXPRESSIONS)), (cluster_size, 2))
    return np.asarray(centres + np.random.default_rng(seed).uniform(0.1, 0.3, centres.shape))
