"""Finding data files that other packages ship, without importing those packages."""

import importlib.util
from pathlib import Path


def package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None
