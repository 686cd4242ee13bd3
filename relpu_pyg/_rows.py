"""Duplicate points. This needs NumPy alone, so that inference and evaluation can both import it."""

import numpy as np


def distinct_rows(pos: np.ndarray) -> np.ndarray:
    """Row numbers of the finite points, each position once, in their order."""
    finite = np.flatnonzero(np.isfinite(pos).all(1))
    order = finite[np.lexsort(pos[finite].T)]
    return np.sort(order[np.diff(pos[order], axis=0, prepend=np.nan).any(1)])
