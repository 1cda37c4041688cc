"""How well two label images agree."""

import numpy as np


def mean_dice(labels: np.ndarray, truth: np.ndarray) -> float:
    """Dice's coefficient, averaged over the regions that `truth` has. 0 is the background."""
    count = int(max(labels.max(), truth.max())) + 1
    found, true, both = (
        np.bincount(values.ravel().astype(int), minlength=count)[1:]
        for values in (labels, truth, labels[labels == truth])
    )
    return float(np.mean(2 * both[true > 0] / (found + true)[true > 0]))
