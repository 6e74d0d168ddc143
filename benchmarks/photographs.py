"""Crops of the photographs that come with scikit-image, for calibrating and testing ImageNet models."""

import numpy as np
import skimage

from integer_check import Array

CALIBRATION_PHOTOS = ["astronaut", "coffee", "camera", "immunohistochemistry", "grass"]
TEST_PHOTOS = ["chelsea", "rocket", "coins", "brick"]
CROPS_OF_EACH = 8


def crops(photos: list[str], side: int) -> Array:
    """Normalized as for ImageNet."""
    random, made = np.random.default_rng(0), []
    for name in photos * CROPS_OF_EACH:
        photo = np.atleast_3d(getattr(skimage.data, name)()) * np.ones(3) / 255
        size = int(min(photo.shape[:2]) * random.uniform(0.5, 1))
        top, left = (random.integers(length - size + 1) for length in photo.shape[:2])
        made.append(skimage.transform.resize(photo[top : top + size, left : left + size], (side, side)))
    result: Array = ((np.array(made) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    return np.ascontiguousarray(result, np.float32)
