"""Random fields whose coefficients in a basis fall off as a power law.

These are the compressible signals of Bajwa, Haupt, Sayeed and Nowak, "Compressive wireless sensing"
(2006). The largest k coefficients leave a squared error that falls as k^(−2α).
"""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.named import BasisName, make_basis
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.moments import RANGE_STDS, Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.family import RandomField, Sampler
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.settings import setting

# Off a full grid, the nodes' variances may have to be added up one basis function at a time. The
# first so many are, and the power of the rest is spread evenly. More are slower and more exact.
_EXACT_FUNCTIONS = 256


class Compressible(RandomField):
    """Coefficient i of an orthonormal basis is ±i^−(α + ½), with a random sign. Every snapshot is
    scaled to the same mean square."""

    default_offset: ClassVar[float | None] = 0.0

    kind: str = "compressible"
    alpha: float = setting(1.0, "α: the larger, the more compressible.", gt=0, le=10)
    basis: BasisName = setting("dct", "The basis in which the field is compressible.")
    shuffle: bool = setting(
        False, "Give the coefficients to the functions in a random order, not from coarse to fine."
    )
    std: float = setting(1.0, "The RMS of every snapshot over the nodes.", "field", gt=0)
    line: bool = setting(False, "Lay the nodes on a line, not over an area.")

    def site(self, network: Network) -> Site:
        return Site.line(network, self.kind) if self.line else Site.area(network)

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        try:
            basis = make_basis(self.basis, deployment)
        except InputError as error:
            raise InputError(f"field.basis: {error}") from None
        sizes = np.sqrt(self._squared_coefficients(site.nodes))

        def snapshots(random: np.random.Generator, rounds: Iterable[int]) -> Iterator[Array]:
            for _ in rounds:
                signed = np.where(random.random(site.nodes) < 0.5, -sizes, sizes)
                yield basis.synthesize(random.permutation(signed) if self.shuffle else signed)

        return snapshots

    def moments(self, deployment: Deployment, site: Site) -> Moments:
        squares = self._squared_coefficients(site.nodes)
        if self.shuffle:
            # Any function may get the largest coefficient, even one that lies on a single node.
            most = float(np.sqrt(squares[0])) * self._tallest_function(deployment)
            reach = RANGE_STDS * self.std + most
            return Moments(0.0, self.std**2, (-reach, reach))
        rest = squares[site.nodes if deployment.is_full_grid else _EXACT_FUNCTIONS :]
        spread = rest.sum() / site.nodes
        rest[:] = 0.0
        variance = make_basis(self.basis, deployment).energy(squares) + spread
        reach = RANGE_STDS * float(np.sqrt(variance.max()))
        return Moments(0.0, variance, (-reach, reach))

    def _tallest_function(self, deployment: Deployment) -> float:
        """About the largest entry of any basis function, going by the finest one."""
        finest = np.zeros(deployment.nodes)
        finest[-1] = 1.0
        return float(np.abs(make_basis(self.basis, deployment).synthesize(finest)).max())

    def _squared_coefficients(self, nodes: int) -> Array:
        squares = np.arange(1.0, nodes + 1) ** -(2 * self.alpha + 1)
        return squares * (nodes * self.std**2 / squares.sum())
