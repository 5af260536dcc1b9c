"""Finding data files that other packages ship, without importing those packages."""

import importlib.util
from pathlib import Path

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest

_IRIS = "iris-sample-data:"


def package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def is_packaged(path: str) -> bool:
    return path.startswith(_IRIS)


def resolve(path: str) -> Path:
    """A file's path, where "iris-sample-data:NAME" is one of that package's files."""
    if not is_packaged(path):
        return Path(path)
    if (package := package_folder("iris_sample_data")) is None:
        raise InputError(f"{path} needs a package that is missing; pip install iris-sample-data")
    folder, name = package / "sample_data", path.removeprefix(_IRIS)
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*.nc"))}
    if name not in files:
        raise InputError(f'iris-sample-data has no NetCDF file "{name}"; {suggest(name, files)}')
    return files[name]
