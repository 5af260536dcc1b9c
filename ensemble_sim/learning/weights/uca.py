"""Uncertain component analysis (Weiss, Chang and Freeman, "Learning compressed sensing")."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.learning.priors.gaussian import GaussianPrior, gaussian_prior
from ensemble_sim.learning.weights.components import principal_rows, uncorrelated
from ensemble_sim.learning.weights.file import PathLike, load_weights, save_weights
from ensemble_sim.learning.weights.uca_objective import orthonormal
from ensemble_sim.learning.weights.uca_search import UcaOptions, UcaSearch
from ensemble_sim.model.messages import explained
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.model.training import Training

_IGNORED_VARIANCE = 1e-8  # the search leaves out trailing components that hold this share


class _Request(UcaOptions):
    components: int = setting(REQUIRED, "Projections to learn.", gt=0)
    noise_std: float = setting(REQUIRED, "Noise on a unit-length projection.", "field", ge=0)
    seed: int = setting(0, "Fixes the starts, the split and the minibatches.", ge=0)


class UCA:
    """Projections that keep snapshots apart, so that a few noisy ones tell which occurred.

    `noise_std` is the noise on a projection of unit length, in the snapshots' units. `options`
    are `stochastic`, `method`, `damping`, `restarts`, `iterations` and `batch_size`.

    After `fit`, `weights` is components × nodes with orthonormal rows, the one of largest
    variance first. `kernel_width` is the width used and `objective` the mean log posterior
    reached, in nats. Where PCA does as well, the weights are PCA's, the limit of a wide kernel:
    then the width is infinite and the objective None.

    >>> cross = [(x, 0) for x in range(-3, 4)] + [(0, -1), (0, 1)]
    >>> weights = UCA(components=1, noise_std=0.05).fit(cross).weights
    >>> len(set((cross @ weights[0]).round(1)))  # PCA's axis would leave 7 distinct
    9
    """

    def __init__(
        self,
        components: int,
        noise_std: float,
        seed: int = 0,
        kernel_width: float | None = None,
        **options: Any,
    ) -> None:
        named = {"components": components, "noise_std": noise_std, "seed": seed}
        with explained():
            self.settings = _Request.model_validate(
                {**named, "kernel_width": kernel_width, **options}
            )
        self.kernel_width = self.settings.kernel_width
        self.objective: float | None = None
        self._weights: Array | None = None

    @property
    def weights(self) -> Array:
        if self._weights is None:
            raise InputError("there are no weights yet; call fit(snapshots) first")
        return self._weights

    def fit(self, snapshots: ArrayLike | Training, node_scale: ArrayLike | None = None) -> Self:
        """Learn from snapshots × nodes, in time order if they have one, with NaN for gaps.

        With `node_scale`, one a node, the rows of `weights * node_scale` are held orthonormal
        instead. The nodes' RMS values there give every projection the same transmit energy.
        """
        training = snapshots if isinstance(snapshots, Training) else _as_training(snapshots)
        components = self.settings.components
        if components > training.nodes:
            raise InputError(
                f"components = {components} is more than the {training.nodes} nodes; ask for "
                "fewer, or check that each row is a snapshot"
            )
        scale = _checked_scale(node_scale, training.nodes)
        prior = gaussian_prior(training)
        self.kernel_width, self.objective = math.inf, None
        # Projections that span the data lose nothing, so there is nothing to search for.
        rows = self._search(prior, scale) if components < len(prior.components) else None
        if rows is None:
            rows = orthonormal(principal_rows(prior, components) * scale)
        weights = uncorrelated(rows / scale, prior.filled - prior.mean)
        largest = np.take_along_axis(weights, np.abs(weights).argmax(axis=1)[:, None], axis=1)
        self._weights = weights * np.sign(largest)
        return self

    def _search(self, prior: GaussianPrior, scale: Array) -> Array | None:
        """Orthonormal rows for the scaled snapshots, or None if PCA does as well. The search runs
        in the span of the snapshots, which is small where nodes far outnumber them."""
        settings = self.settings
        beyond = np.cumsum(prior.variances[::-1])[::-1]
        rank = np.count_nonzero(beyond > _IGNORED_VARIANCE * beyond[0])
        axes, metric = prior.components[: max(rank, settings.components + 1)], None
        scores = (prior.filled - prior.mean) @ axes.T
        if (scale != 1).any():
            axes, metric = (factor.T for factor in np.linalg.qr((axes / scale).T))
        search = UcaSearch(
            scores, metric, settings.components, settings.noise_std, settings, settings.seed
        )
        width, start = search.choose_width()
        if math.isinf(width):
            return None
        summit = search.best_weights(width, start)
        self.kernel_width, self.objective = width, summit.objective
        return summit.weights @ axes

    def save(self, path: PathLike) -> None:
        """Write the weights and how they were fitted, for `UCA.load` and the `weights` scheme."""
        width = None if self.kernel_width == math.inf else self.kernel_width
        notes = {"kernel_width": width, "objective": self.objective}
        save_weights(path, self.weights, {"uca": self.settings.model_dump(), **notes})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """The fitted UCA that `save` wrote."""
        weights, notes = load_weights(path)
        settings = notes.get("uca")
        if not isinstance(settings, dict) or not {"components", "noise_std"} <= settings.keys():
            raise InputError(
                f"{path} holds weights that UCA.save did not write; use them with the weights "
                "scheme, or read them with numpy.load"
            )
        # Another release may have written options that this one does not know.
        fitted = cls(**{key: settings[key] for key in settings.keys() & _Request.model_fields})
        fitted.kernel_width = notes.get("kernel_width") or math.inf
        fitted.objective, fitted._weights = notes.get("objective"), weights
        return fitted


def _as_training(snapshots: ArrayLike) -> Training:
    """Masked entries become gaps, and a stack of grids becomes rows."""
    try:
        values: Any = np.ma.asarray(snapshots)
    except ValueError:
        raise InputError("snapshots must all have the same number of nodes") from None
    if values.dtype.kind not in "biuf" or values.ndim < 2 or not values.size:
        raise InputError(
            f"snapshots must be a snapshots × nodes array of real numbers, not {values.dtype} of "
            f"shape {values.shape}"
        )
    return Training.of(
        values.astype(np.float64, copy=False).filled(np.nan).reshape(len(values), -1)
    )


def _checked_scale(node_scale: ArrayLike | None, nodes: int) -> Array:
    scale = np.ones(nodes) if node_scale is None else np.asarray(node_scale, dtype=np.float64)
    if scale.shape != (nodes,) or not (np.isfinite(scale) & (scale > 0)).all():
        raise InputError(f"node_scale must be {nodes} finite numbers above zero, one a node")
    return scale
