"""Fixtures for both the tests and the examples in docstrings."""

import sys
from collections.abc import Iterator

import pytest


@pytest.fixture(autouse=True, scope="session")
def _open_no_window() -> None:
    # It is imported here, since the tests limit NumPy's threads before anything loads it.
    import matplotlib

    matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures() -> Iterator[None]:
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
