"""The settings of a cross-validation protocol."""

import attrs
from attrs.validators import ge


@attrs.frozen(kw_only=True)
class Evaluation:
    """The cross-validation protocol; the defaults are paper A's.

    Attributes:
        subjects: The number of subjects sampled for each repetition.
        intensities: The number of highest intensities used for each subject and expression. Scans
            with no intensity are always used.
        expressions: The classes; by default all labels except neutral and, on Bosphorus, its
            poses, occlusions and action units.
        folds: The number of folds in each repetition, grouped by subject.
        repeats: The number of repetitions.
        seed: The random seed of the sampling, the folds and any shuffle.
        shuffle: Permute the labels within each subject, as a control that must score at chance.
    """

    subjects: int = attrs.field(default=60, validator=ge(2))
    intensities: int = attrs.field(default=2, validator=ge(1))
    expressions: tuple[str, ...] = ()
    folds: int = attrs.field(default=10, validator=ge(2))
    repeats: int = attrs.field(default=100, validator=ge(1))
    seed: int = attrs.field(default=0, validator=ge(0))
    shuffle: bool = False
