"""Completing sets of near copies by their features.

Where copies count once, each one that the pixels did not show counts as much as a whole set.
"""

import numpy as np

from afield._arrays import Array, batches

_REACH = 1.5  # times as far from a set's centre as its own members lie
_WIDEST = 0.5  # of the usual distance from all rows' centre, so that a long burst takes in no class
_ROWS_AT_ONCE = 2048


def completed(sets: list[list[int]], rows: Array) -> list[list[int]]:
    """Each set of rows, with the others that lie as close to it as its own. They may overlap."""
    if not sets:
        return []
    rows = rows - rows.mean(0)
    squares, centres = np.square(rows).sum(1), np.stack([rows[own].mean(0) for own in sets])
    spreads = [
        np.square(rows[own] - centre).sum(1).max()
        for own, centre in zip(sets, centres, strict=True)
    ]
    limits = np.minimum(_REACH**2 * np.array(spreads), _WIDEST**2 * squares.mean())
    found = [list(own) for own in sets]
    for part in batches(len(rows), _ROWS_AT_ONCE):
        apart = squares[part, None] + np.square(centres).sum(1) - 2 * rows[part] @ centres.T
        for row, index in np.argwhere(apart <= limits).tolist():
            found[index].append(part.start + row)
    return [sorted(set(own)) for own in found]
