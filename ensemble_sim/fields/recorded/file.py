"""The field of a user's file."""

import os
import pickle
from collections import OrderedDict
from typing import ClassVar

from ensemble_sim.fields.recorded.base import RecordedField
from ensemble_sim.model.field import Field
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.readers.files import recording_files
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.packaged import resolve

_REMEMBERED_FILES = 4
_remembered: OrderedDict[object, Field] = OrderedDict()


class FileField(ReadKeys, RecordedField):
    """NetCDF, .npy, .npz, or a table of readings."""

    path_keys: ClassVar[tuple[str, ...]] = ("path", "positions")

    kind: str = "file"
    path: str | tuple[str, ...] = setting(
        REQUIRED,
        'A file, a folder, a pattern such as "logs/*.csv" or a list of files; or '
        '"iris-sample-data:NAME" for a file in that package.',
    )

    def recording(self) -> Field:
        """Read once for each version of the files, since every sweep point asks."""
        from ensemble_sim.readers.read import read_source

        # Only a fingerprint, which is never loaded: positions may be an array or a frame.
        keys = pickle.dumps([getattr(self, key) for key in ReadKeys.model_fields])
        versions = tuple(_version(str(file)) for file in recording_files(self.path))
        key = (self.path, versions, _version(self.positions), keys)
        if key not in _remembered:
            _remembered[key] = read_source(self.path, self)
            if len(_remembered) > _REMEMBERED_FILES:
                _remembered.popitem(last=False)
        return _remembered[key]


def _version(path: object) -> object:
    if not isinstance(path, str) or not os.path.isfile(file := resolve(path).expanduser()):
        return None
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
