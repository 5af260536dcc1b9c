"""Uncertain component analysis (UCA): projections learned so that snapshots stay distinguishable.

The method is from Weiss, Chang and Freeman, "Learning compressed sensing" (2007). This module holds
the public class. `uca_objective` has the objective and its optimizers, and `uca_search` chooses the
kernel width and the starting points.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.learning.priors.gaussian import GaussianPrior, gaussian_prior
from ensemble_sim.learning.weights.components import principal_rows, uncorrelated
from ensemble_sim.learning.weights.file import PathLike, load_weights, save_weights
from ensemble_sim.learning.weights.uca_objective import orthonormal
from ensemble_sim.learning.weights.uca_search import UcaOptions, UcaSearch
from ensemble_sim.model.messages import explained
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.model.training import Training
from ensemble_sim.model.wild_readings import without_wild_readings

# The search leaves out the trailing principal components that together hold this share of the
# variance. A larger share would make it faster, but could hide what tells two snapshots apart. A
# round choice.
_IGNORED_VARIANCE = 1e-8


class _Request(UcaOptions):
    components: int = setting(REQUIRED, "Projections to learn.", gt=0)
    noise_std: float = setting(REQUIRED, "Noise on a unit-length projection.", "field", ge=0)
    seed: int = setting(0, "Fixes the starts, the split and the minibatches.", ge=0)


class UCA:
    """Projections that keep snapshots apart, so that a few noisy ones tell which occurred.

    With N snapshots x, kernel width h and orthonormal rows W, uncertain component analysis
    maximizes the mean log posterior of a snapshot given its own projection::

        L = −(1/N) Σ_i log Σ_j exp(−‖W(x_i − x_j)‖² / 2h²)

    Parameters
    ----------
    components : int
        The number of projections to learn, which is the number of slots. At most the nodes.
    noise_std : float
        The standard deviation of the noise on a projection of unit length, in the snapshots' units.
    seed : int, default 0
        Fixes the random starts, the held-out snapshots and the minibatches.
    kernel_width : float, optional
        The width h, in the snapshots' units. By default it is chosen on held-out snapshots.
    **options
        stochastic : bool, default False
            Add drawn noise to the projections, which makes the objective that of InfoMax.
        method : {"lbfgs", "fixed-point"}, default "lbfgs"
            L-BFGS, or the damped fixed-point iteration of the paper.
        damping : float, default 0.1
            The share of a fixed-point step that is taken.
        restarts : int, default 3
            The random starts that are tried besides the first.
        iterations : int, default 60
            The most steps from one start.
        batch_size : int, default 2048
            Snapshots are compared only within minibatches of at most this many.

    Attributes
    ----------
    weights : ndarray of shape (components, nodes)
        The fitted projections.
    kernel_width : float or None
        After `fit`, the width that was used. It is infinite if PCA does as well as UCA, in which
        case the weights are PCA's, the limit of a wide kernel.
    objective : float or None
        After `fit`, the value of L reached, in nats. None if the weights are PCA's.

    Raises
    ------
    InputError
        If a parameter is unknown or out of range.

    Notes
    -----
    Unless you state it, the width is halved step by step, down to `noise_std`. Each width is scored
    by decoding held-out snapshots through noise, because a narrow kernel separates the training
    snapshots but may not carry over to new ones. If the best does not beat PCA by two standard
    errors, PCA's weights are returned. With under 50 snapshots none is held out, and the width is
    2·`noise_std`, or without noise a sixteenth of the snapshots' spread.

    The minibatches make the time linear in N. For the exact objective, set `batch_size` to N. The
    paper's fixed point is slower than L-BFGS, and a step of it can lower L, so the best weights
    seen are kept.

    L is a mean log probability, and not a count of correct decodings. With only one or two
    projections of a sparse signal, UCA may therefore decode no more often than PCA or random rows.

    Gaps and wild readings are treated as `Training` describes. A duplicate makes its snapshot more
    probable, and a constant node gets no weight. If the snapshots' rank is at most `components`,
    the rows are the principal components, and then arbitrary orthonormal rows.

    References
    ----------
    Y. Weiss, H. S. Chang and W. T. Freeman, "Learning compressed sensing", 2007.

    Examples
    --------
    One projection keeps all nine points of a cross apart, where PCA's axis would leave seven.

    >>> import ensemble_sim as es
    >>> cross = [(x, 0) for x in range(-3, 4)] + [(0, -1), (0, 1)]
    >>> weights = es.UCA(components=1, noise_std=0.05).fit(cross).weights
    >>> len(set((cross @ weights[0]).round(1)))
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
        """The fitted projections, of shape (components, nodes). Raises InputError before `fit`.

        The rows are orthonormal, unless `fit` was given a `node_scale`. Their outputs on the
        training snapshots are uncorrelated, and the one of largest variance comes first.
        """
        if self._weights is None:
            raise InputError("there are no weights yet; call fit(snapshots) first")
        return self._weights

    def fit(self, snapshots: ArrayLike | Training, node_scale: ArrayLike | None = None) -> Self:
        """Learn the projections from training snapshots.

        Parameters
        ----------
        snapshots : array_like of shape (snapshots, nodes), or Training
            At least two snapshots, in time order if they have one. NaN or masked entries are gaps.
            A stack of grids is flattened in row-major order.
        node_scale : array_like of shape (nodes,), optional
            Positive numbers. The rows of ``weights * node_scale`` are then held orthonormal,
            instead of those of `weights`. With the nodes' RMS readings here, every projection takes
            the same transmit energy.

        Returns
        -------
        UCA
            This object, fitted.

        Raises
        ------
        InputError
            If the snapshots are not such an array, or have fewer nodes than `components`.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> spikes = np.eye(8)  # each snapshot has one active node
        >>> weights = es.UCA(components=2, noise_std=0.05).fit(spikes).weights
        >>> weights.shape
        (2, 8)
        >>> np.allclose(weights @ weights.T, np.eye(2))
        True
        """
        training = snapshots if isinstance(snapshots, Training) else _as_training(snapshots)
        components = self.settings.components
        if components > training.nodes:
            raise InputError(
                f"components = {components} is more than the {training.nodes} nodes; ask for "
                "fewer, or check that each row is a snapshot"
            )
        scale = _checked_scale(node_scale, training.nodes)
        prior = gaussian_prior(training, components)
        self.kernel_width, self.objective = math.inf, None
        # Projections that span the data lose nothing, so there is nothing to search for.
        rows = self._search(prior, scale) if components < len(prior.components) else None
        if rows is None:
            rows = orthonormal(principal_rows(prior, components) * scale)
        weights = uncorrelated(rows / scale, prior.filled - prior.mean)
        # A row's sign is arbitrary, so make its largest entry positive.
        largest = np.take_along_axis(weights, np.abs(weights).argmax(axis=1)[:, None], axis=1)
        self._weights = weights * np.sign(largest)
        return self

    def _search(self, prior: GaussianPrior, scale: Array) -> Array | None:
        """Orthonormal rows for the scaled snapshots, or None if PCA does as well.

        The search runs in the span of the snapshots, which is small where nodes far outnumber them.
        """
        settings = self.settings
        trailing_variances = np.cumsum(prior.variances[::-1])[::-1]
        rank = np.count_nonzero(trailing_variances > _IGNORED_VARIANCE * trailing_variances[0])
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
        optimum = search.best_weights(width, start)
        self.kernel_width, self.objective = width, optimum.objective
        return optimum.weights @ axes

    def save(self, path: PathLike) -> None:
        """Write the weights and how they were fitted, for `UCA.load` and the `weights` scheme.

        Parameters
        ----------
        path : str or path-like
            The file, a NumPy .npz archive. No suffix is added, and missing folders are made.

        Raises
        ------
        InputError
            If nothing is fitted yet, or the file cannot be written.

        Notes
        -----
        The archive holds no pickle. Every later release opens version 1 of its format, and a file
        of a newer version is refused. Its members are:

        - `format`: the text "ensemble-sim weights".
        - `version`: 1.
        - `weights`: float64, slots × nodes, with the nodes of a grid in row-major order.
        - `notes`: JSON text with `uca` (the settings), `kernel_width` and `objective`. The last two
          are null for PCA's weights.

        Examples
        --------
        >>> import os, tempfile
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     es.UCA(components=2, noise_std=0.05).fit(np.eye(8)).save(f"{folder}/spikes.npz")
        ...     os.listdir(folder)
        ['spikes.npz']
        """
        width = None if self.kernel_width == math.inf else self.kernel_width
        notes = {"kernel_width": width, "objective": self.objective}
        save_weights(path, self.weights, {"uca": self.settings.model_dump(), **notes})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `UCA.save` wrote.

        Parameters
        ----------
        path : str or path-like
            The file.

        Returns
        -------
        UCA
            A fitted object, with the saved weights, settings, kernel width and objective.

        Raises
        ------
        InputError
            If the file is missing, damaged, of a newer format, or not written by `UCA.save`.

        Examples
        --------
        >>> import tempfile
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> fitted = es.UCA(components=2, noise_std=0.05).fit(np.eye(8))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fitted.save(f"{folder}/spikes.npz")
        ...     loaded = es.UCA.load(f"{folder}/spikes.npz")
        >>> np.array_equal(loaded.weights, fitted.weights)
        True
        """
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
    rows = values.astype(np.float64, copy=False).filled(np.nan).reshape(len(values), -1)
    # These weights serve the snapshots as they are given, so a constant node stays constant.
    return Training(lambda: without_wild_readings(rows), len(rows), rows.shape[1], faultless=True)


def _checked_scale(node_scale: ArrayLike | None, nodes: int) -> Array:
    scale = np.ones(nodes) if node_scale is None else with_gaps(node_scale)
    if scale.shape != (nodes,) or not (np.isfinite(scale) & (scale > 0)).all():
        raise InputError(f"node_scale must be {nodes} finite numbers above zero, one a node")
    return scale
