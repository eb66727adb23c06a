"""Groups scans into observations, and builds and validates the design matrix."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from fexframe.data import Array, Record
from fexframe.errors import FexframeError
from fexframe_plugins.studies.morphometrics.variables import SIZE_COLUMN, Model

_RANK_TOLERANCE = 1e-7


@attrs.frozen(eq=False)
class Design:
    """A design with one row for each subject and combination of the model's values.

    Attributes:
        observation_indices: (scans,) the row of each scan. Scans that share one are averaged.
        subjects: (rows,) subject labels.
        values: The (rows,) values of each column.
        blocks: The (rows, k) design columns of each term.
        contrasts: The k descriptions of those columns.
    """

    observation_indices: Array
    subjects: Array
    values: Mapping[str, Array]
    blocks: Mapping[str, Array]
    contrasts: Mapping[str, Sequence[str]]


def build_design(
    model: Model, records: Sequence[Record], min_group_size: int, sizes: Array | None = None
) -> Design:
    """Return the design of `records`, whose centroid `sizes` are None before matching.

    Raises:
        FexframeError: A column is constant or confounded, or a group is too small.
    """
    rows: dict[tuple[object, ...], int] = {}
    keys = [(r.subject, *(item.values[r.id] for item in model.variables.values())) for r in records]
    indices = np.array([rows.setdefault(key, len(rows)) for key in keys], int)
    subjects, *columns = map(np.array, zip(*rows, strict=True))
    values = dict(zip(model.variables, columns, strict=True))
    if model.uses_size and sizes is not None:
        values[SIZE_COLUMN] = np.bincount(indices, sizes) / np.bincount(indices)
    codes = {name: _encode_column(name, column, model) for name, column in values.items()}
    blocks, contrasts = {}, {}
    for term in (term for term in model.all_terms if codes.keys() >= set(term)):
        factors = [name for name in term if values[name].dtype.kind == "U"]
        _check_group_sizes({name: values[name] for name in factors}, subjects, min_group_size)
        products = list(itertools.product(*(codes[name].items() for name in term)))
        blocks[":".join(term)] = np.column_stack([np.prod([c for _, c in p], 0) for p in products])
        contrasts[":".join(term)] = [", by ".join(label for label, _ in p) for p in products]
    _check_confounding({name: blocks[name] for name in values})
    return Design(indices, subjects, values, blocks, contrasts)


def _encode_column(name: str, column: Array, model: Model) -> dict[str, Array]:
    """Return the centred values of a numeric column, or an indicator for each further level."""
    is_numeric = column.dtype.kind == "f"
    if np.ptp(column) <= 1e-9 * np.abs(column).max() if is_numeric else len(set(column)) == 1:
        raise FexframeError(
            f"the column '{name}' is constant: every analysed scan has '{column[0]}'; remove it "
            "from terms and covariates"
        )
    if is_numeric:
        return {f"per unit of {name}": column - column.mean()}
    observed_levels = set(column)
    reference, *levels = (
        level for level in model.variables[name].levels if level in observed_levels
    )
    return {f"{level} minus {reference}": 1.0 * (column == level) for level in levels}


def _check_group_sizes(factors: Mapping[str, Array], subjects: Array, min_size: int) -> None:
    groups = defaultdict(set)
    for subject, *levels in zip(subjects, *factors.values(), strict=True):
        groups[tuple(levels)].add(subject)
    for key in itertools.product(*(sorted(set(column)) for column in factors.values())):
        if len(groups[key]) < min_size:
            label = " and ".join(f"{n} = '{v}'" for n, v in zip(factors, key, strict=True))
            raise FexframeError(
                f"a group must have at least {min_size} subjects (min_group_size), but "
                f"{label or 'the sample'} has {len(groups[key])}"
            )


def _check_confounding(blocks: Mapping[str, Array]) -> None:
    """A sequential table would attribute a shared effect to the first of its columns."""
    centred_blocks = {name: block - block.mean(0) for name, block in blocks.items()}
    scaled_blocks = {
        name: block / np.linalg.norm(block, axis=0) for name, block in centred_blocks.items()
    }

    def compute_rank(names: Sequence[str]) -> int:
        return int(
            np.linalg.matrix_rank(np.hstack([scaled_blocks[n] for n in names]), _RANK_TOLERANCE)
        )

    for name in reversed(list(blocks)):
        other_names = [other for other in blocks if other != name]
        for names in [*([other] for other in other_names), *[other_names] * (len(other_names) > 1)]:
            if compute_rank([*names, name]) == compute_rank(names):
                raise FexframeError(
                    f"the column '{name}' is confounded with {' and '.join(map(repr, names))}, so "
                    "their effects cannot be separated; remove one from terms or covariates"
                )
