"""The peers' bases, from SciPy and PyWavelets."""

import numpy as np
import pywt
import scipy.fft

BASES = ("dct", "haar", "db2", "sym4")


class Transform:
    """An orthonormal basis of square fields whose side is a multiple of 16."""

    def __init__(self, name: str, shape: tuple[int, int]) -> None:
        self.name, self._shape = name, shape
        self._levels = (shape[0] & -shape[0]).bit_length() - 1

    def analyze(self, fields: np.ndarray) -> np.ndarray:
        """The coefficients of one flattened field, or of each row of a matrix."""
        grids = fields.reshape(*fields.shape[:-1], *self._shape)
        if self.name == "dct":
            return scipy.fft.dctn(grids, axes=(-2, -1), norm="ortho").reshape(fields.shape)
        parts = []
        for _ in range(self._levels):
            grids, details = pywt.dwt2(grids, self.name, "periodization")
            parts = [*details, *parts]
        return np.concatenate([p.reshape(*fields.shape[:-1], -1) for p in (grids, *parts)], axis=-1)

    def synthesize(self, coefficients: np.ndarray) -> np.ndarray:
        if self.name == "dct":
            return scipy.fft.idctn(coefficients.reshape(self._shape), norm="ortho").ravel()
        side = self._shape[0] >> self._levels
        grid = coefficients[: side**2].reshape(side, side)
        for _ in range(self._levels):
            details = coefficients[grid.size : 4 * grid.size].reshape(3, *grid.shape)
            grid = pywt.idwt2((grid, tuple(details)), self.name, "periodization")
        return grid.ravel()
