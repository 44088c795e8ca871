"""Computes the horizontal positions of a tree's nodes, as close together as their widths allow."""

from collections.abc import Sequence

import numpy as np


def compute_node_centers(children: Sequence[Sequence[int]], widths: Sequence[float]) -> np.ndarray:
    """Return each node's center, with the root at 0. A node must precede its children.

    Each subtree is moved up to the contour of its left siblings, and a parent is centered between
    its first and last child.

    >>> compute_node_centers([[1, 2], [], []], [1, 2, 4]).tolist()
    [0.0, -1.5, 1.5]
    """
    centers = np.zeros(len(children))  # Relative to the parent until the last loop.
    contours: dict[int, np.ndarray] = {}  # A subtree's left and right edges at each depth.
    for node in reversed(range(len(children))):
        below = np.empty((0, 2))
        for child in children[node]:
            contour = contours.pop(child)
            shared = min(len(below), len(contour))
            if shared:
                centers[child] = (below[:shared, 1] - contour[:shared, 0]).max()
                contour += centers[child]
                contour[:shared, 0] = below[:shared, 0]
            below = np.concatenate([contour, below[shared:]])
        if siblings := list(children[node]):
            middle = centers[siblings[-1]] / 2
            centers[siblings] -= middle
            below -= middle
        contours[node] = np.concatenate([[[-widths[node] / 2, widths[node] / 2]], below])
    for node, child_nodes in enumerate(children):
        centers[list(child_nodes)] += centers[node]
    return centers
