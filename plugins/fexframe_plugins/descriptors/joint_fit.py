"""Expression features with no neutral scan, which paper A leaves as future work."""

from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import gt

from fexframe.components import compute_validated_basis, declare_fitted_field, slot
from fexframe.data import Array, Basis, Sample, fit_jointly
from fexframe.errors import FexframeError
from fexframe.kinds import Decomposer, Needs
from fexframe_plugins.descriptors.sample_matrices import (
    fit_centred_basis,
    stack_residuals,
    stack_shapes,
)


@attrs.define(eq=False)
class JointFit:
    """The expression coefficients of a joint fit of identity and expression to a scan.

    Training uses the subjects who have a neutral scan; `transform` requires none.

    Attributes:
        identity: The decomposer of the neutral shapes.
        expression: The decomposer of the residuals.
        noise: The expected distance of a face from the model, in millimetres. A larger value
            regularises the fit more strongly.
    """

    identity: Decomposer = slot("decomposer", "pca", components=20)
    expression: Decomposer = slot("decomposer", "pca", components=13)
    noise: float = attrs.field(default=5.0, validator=gt(0))
    identity_basis: Basis = declare_fitted_field("faces")
    expression_basis: Basis = declare_fitted_field("movements")

    @property
    def needs(self) -> Needs:
        return Needs(shape=True)

    def fit(self, samples: Sequence[Sample], labels: Sequence[str]) -> None:
        paired_indices = [i for i, sample in enumerate(samples) if sample.neutral is not None]
        unique_neutrals = {
            s.neutral.tobytes(): s.neutral.ravel() for s in samples if s.neutral is not None
        }
        rows = np.array(list(unique_neutrals.values()))
        if len(rows) < 2:
            raise FexframeError(
                f"joint-fit requires at least 2 training subjects with a neutral, got {len(rows)}"
            )
        self.identity_basis = fit_centred_basis(self.identity, rows, [""] * len(rows))
        residuals = stack_residuals([samples[index] for index in paired_indices])
        self.expression_basis = compute_validated_basis(
            self.expression, residuals, [labels[index] for index in paired_indices]
        )

    def transform(self, samples: Sequence[Sample]) -> Array:
        rows = stack_shapes(samples)
        return fit_jointly(self.identity_basis, self.expression_basis, rows, self.noise)[1]
