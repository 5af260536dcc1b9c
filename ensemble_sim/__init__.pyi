"""The public names. Editors and type checkers read this file, and so does `__init__.py`."""

from .core.bases.basis import Basis as Basis
from .core.bases.named import make_basis as make_basis
from .core.bases.rows import BasisRows as BasisRows
from .core.errors import InputError as InputError
from .core.layout import Layout as Layout
from .core.operators.chips import Rademacher as Rademacher
from .core.operators.points import Points as Points
from .core.operators.projection import Projection as Projection
from .core.operators.stack import Stack as Stack
from .core.operators.walsh import Walsh as Walsh
from .ensemble.process_api import Ensemble as Ensemble
from .learning.weights.uca import UCA as UCA
from .model.field import Field as Field
from .model.observation import Estimate as Estimate
from .model.observation import Observation as Observation
from .model.protocols import Briefing as Briefing
from .model.protocols import Plan as Plan
from .model.protocols import Stage as Stage
from .model.training import Training as Training
from .radio.control import Uplink as Uplink
from .readers.read import read_field as read_field
from .recovery.reconstruct import reconstruct as reconstruct
from .recovery.series import Tracker as Tracker
from .recovery.trained.exhaustive import (
    correct_decoding_probability as correct_decoding_probability,
)
from .scenario.files import load as load
from .scenario.scenario import Scenario as Scenario
from .study.limits.table import limits as limits
from .study.results.results import Results as Results
from .study.results.results import open_results as open_results
from .study.run import run as run
from .study.simulate import simulate as simulate
from .study.simulate import simulate_rounds as simulate_rounds
from .study.simulated import Simulated as Simulated

__version__: str
