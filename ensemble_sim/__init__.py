"""Simulate wireless sensor ensembles that add up projections of a field over the air."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command starts quickly.
_EXPORTS = {
    "load": "scenario.files",
    "Scenario": "scenario.scenario",
    "run": "study.run",
    "simulate": "study.simulate",
    "simulate_rounds": "study.simulate",
    "open_results": "study.results.results",
    "Results": "study.results.results",
    "reconstruct": "recovery.reconstruct",
    "Rademacher": "core.operators.chips",
    "Walsh": "core.operators.walsh",
    "Points": "core.operators.points",
    "Projection": "core.operators.projection",
    "Layout": "core.layout",
    "make_basis": "core.bases.named",
    "read_field": "readers.read",
    "Field": "model.field",
    "UCA": "learning.weights.uca",
    "correct_decoding_probability": "recovery.trained.exhaustive",
    "Observation": "model.observation",
    "Estimate": "model.observation",
    "Briefing": "model.protocols",
    "Plan": "model.protocols",
    "Training": "model.training",
    "InputError": "core.errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
