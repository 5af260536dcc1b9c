from pathlib import Path

import pytest

from ensemble_sim import read_field
from tests.readers.samples import SAMPLES


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """Reads a path among the samples, with stations 1, 2, 3 at (0, 0), (10, 0), (0, 20)."""
    monkeypatch.chdir(tmp_path)
    Path("per_station").mkdir()
    for name, text in SAMPLES.items():
        Path(name).write_text(text, encoding="utf-8")
    return lambda path, **keys: read_field(path, **{"positions": "positions.csv", **keys})
