"""The field of a user's files."""

import pickle
from collections.abc import Hashable
from pathlib import Path
from typing import ClassVar

from cachetools import LRUCache, cached

from ensemble_sim.fields.recorded.base import RecordedField
from ensemble_sim.model.field import Field
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.readers.files import existing, recording_files
from ensemble_sim.readers.keys import ReadKeys

# More spares a sweep over files from reading them again, and holds more recordings in memory.
_REMEMBERED_RECORDINGS = 4


class FileField(ReadKeys, RecordedField):
    """Readings in one file or several: text tables, Excel, Parquet, NetCDF, NumPy, MATLAB, GeoTIFF
    or ESRI grids."""

    path_keys: ClassVar[tuple[str, ...]] = ("path", "positions")

    kind: str = "file"
    path: str | tuple[str, ...] = setting(
        REQUIRED,
        'A file, a folder, a pattern such as "logs/*.csv" or a list of files; or '
        '"iris-sample-data:NAME" for a file in that package.',
    )

    def recording(self) -> Field:
        return _read(self)


@cached(
    LRUCache(_REMEMBERED_RECORDINGS),
    key=lambda field: (*map(_version, recording_files(field.path)), reading_key(field)),
)
def _read(field: FileField) -> Field:
    """Every sweep point asks, so the files are read again only if they have changed."""
    from ensemble_sim.readers.read import read_source

    return read_source(field.path, field)


def reading_key(keys: ReadKeys) -> Hashable:
    """Equal where two sets of keys read a source alike."""
    # The pickle is never loaded. It only makes an array or a frame of positions hashable.
    values = pickle.dumps([getattr(keys, name) for name in ReadKeys.model_fields])
    return values, isinstance(keys.positions, str) and _version(existing(Path(keys.positions)))


def _version(file: Path) -> Hashable:
    status = file.stat()
    return file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
