"""The signal sets of Weiss, Chang and Freeman's experiments."""

import functools

import numpy as np

# None of these is among the pictures that the denoising network was trained on.
_SCIKIT_IMAGE_PHOTOGRAPHS = ("astronaut", "camera", "coins")


def cross() -> np.ndarray:
    """The points (−3…3, 0) and (0, ±1)."""
    return np.array([(x, 0) for x in range(-3, 4)] + [(0, -1), (0, 1)], dtype=float)


def one_sparse() -> np.ndarray:
    """All 513 patches of 4×4 with at most one pixel that is not zero, an integer in −16…16."""
    heights = [height for height in range(-16, 17) if height]
    return np.vstack([np.zeros(16), *(height * np.eye(16) for height in heights)])


@functools.cache
def photographs() -> list[np.ndarray]:
    """Photographs that scikit-image and scikit-learn ship, as gray levels from 0 to 1."""
    from skimage import color, data, util
    from sklearn.datasets import load_sample_images

    images = [getattr(data, name)() for name in _SCIKIT_IMAGE_PHOTOGRAPHS]
    images += load_sample_images().images
    return [color.rgb2gray(i) if i.ndim == 3 else util.img_as_float(i) for i in images]


def patches(count: int, side: int, seed: int = 0) -> np.ndarray:
    """count × side² pixels, cropped at random."""
    random, images = np.random.default_rng(seed), photographs()

    def crop() -> np.ndarray:
        image = images[random.integers(len(images))]
        top, left = random.integers(np.array(image.shape) - side + 1)
        return image[top : top + side, left : left + side].ravel()

    return np.array([crop() for _ in range(count)])


def random_orthonormal(count: int, nodes: int, seed: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(nodes, count)))[0].T


def principal(signals: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.eigh(np.cov(signals.T))[1].T[::-1][:count]
