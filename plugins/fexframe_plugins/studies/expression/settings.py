"""The settings of an expression study."""

import attrs
from attrs.validators import deep_iterable, ge

from fexframe.classification import Evaluation, Method
from fexframe.components import slot
from fexframe.kinds import Aligner, Classifier, Decomposer, Descriptor
from fexframe.shape_models import ModelDecomposers
from fexframe.studies import BaseStudy


@attrs.frozen(kw_only=True)
class Figures:
    """The report's figures of the model.

    Attributes:
        model: Fit a morphable model to all scans, and plot it.
        lengths: The lengths of FEx-D to cross-validate, in the first repetition.
        basis: The global basis whose coefficients are plotted.
        groupwise: The group-wise basis whose coefficients are plotted.
    """

    model: bool = True
    lengths: tuple[int, ...] = attrs.field(
        default=(1, 2, 3, 5, 8, 13, 20, 30), validator=deep_iterable(ge(1))
    )
    basis: Decomposer = slot("decomposer", "pca", components=13)
    groupwise: Decomposer = slot("decomposer", "groupwise-pca")


@attrs.frozen(kw_only=True)
class ExpressionSettings(BaseStudy):
    """One variant of the study.

    Attributes:
        aligner: Removes pose and size from the matched shapes.
        descriptor: Converts aligned samples to features.
        classifier: Scores the features against the expressions.
        without_neutral: The descriptor that the saved pipeline uses for a scan with no neutral.
        without_neutral_classifier: The classifier of that descriptor.
        evaluation: The cross-validation protocol.
        model: The decomposers of the morphable model.
        figures: The report's figures of that model.
    """

    aligner: Aligner = slot("aligner", "procrustes")
    descriptor: Descriptor = slot("descriptor", "projection")
    classifier: Classifier = slot("classifier", "svm")
    without_neutral: Descriptor = slot("descriptor", "joint-fit")
    without_neutral_classifier: Classifier = slot("classifier", "lda")
    evaluation: Evaluation = attrs.Factory(Evaluation)
    model: ModelDecomposers = attrs.Factory(ModelDecomposers)
    figures: Figures = attrs.Factory(Figures)

    @property
    def method(self) -> Method:
        return Method(self.aligner, self.descriptor, self.classifier)

    def __attrs_post_init__(self) -> None:
        if self.without_neutral.needs.neutral:
            raise ValueError(
                f"'without_neutral' must not require a neutral scan, got {self.without_neutral!r}"
            )
        if self.descriptor.needs.shape and not self.descriptor.needs.neutral:
            # Two-step matching would leak the neutral scan into a variant that must not use it.
            object.__setattr__(self, "strategy", "one-step")
