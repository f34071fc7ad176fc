"""Shrinking a linear program by its symmetry, exactly.

Rows and columns are coloured until those of one colour have the same coefficients towards every other colour.
Averaging a solution over each colour then keeps it feasible and as cheap, so one variable a colour is enough.
A fabric with a few faults is still mostly symmetric, and its program folds to a small part of its size.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Colours = NDArray[np.intp]


def colours(matrix: Any, row_values: Sequence[Any], column_values: Sequence[Any]) -> tuple[Colours, Colours]:
    """Of the rows and the columns of a sparse matrix. Those of one colour also agree in each of the given arrays."""
    random = np.random.default_rng(0)

    def hashed(values: Any) -> NDArray[np.uint64]:
        distinct, numbers = np.unique(values, return_inverse=True)
        return random.integers(2**64, size=len(distinct), dtype=np.uint64)[numbers] | np.uint64(1)

    # Sums of products of random 64-bit numbers stand for multisets of coefficient and colour.
    entries = type(matrix)((hashed(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)
    rows, columns = (
        sum(hashed(np.round(np.asarray(each, float), 12)) for each in values) for values in (row_values, column_values)
    )
    known = 0
    while (count := len(np.unique(rows)) + len(np.unique(columns))) > known:
        known = count
        rows = hashed(rows) + entries @ hashed(columns)
        columns = hashed(columns) + entries.T @ hashed(rows)
    return np.unique(rows, return_inverse=True)[1], np.unique(columns, return_inverse=True)[1]
