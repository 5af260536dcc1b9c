"""The field of a user's files."""

from typing import ClassVar

from cachetools import LRUCache, cached

from ensemble_sim.core.files import file_version
from ensemble_sim.fields.node_table import stations_of
from ensemble_sim.fields.recorded.base import RecordedField, reading_key
from ensemble_sim.model.field import Field
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.readers.files import recording_files

# More spares a sweep over files from reading them again, and holds more recordings in memory.
_REMEMBERED_RECORDINGS = 4


class FileField(RecordedField):
    """Readings in one file or several: text tables, Excel, Parquet, NetCDF, NumPy, MATLAB, GeoTIFF
    or ESRI grids. `help(es.read_field)` gives the layouts, and the rules for times, positions and
    gaps.

    A lone snapshot serves every round. A matrix with no `positions` or `shape` is one image, unless
    `train` is set. Its rows are then snapshots, and its columns lie on a line, or on `network.grid`
    if that has as many nodes. Values with no positions span `network.size`.

    New nodes on a grid read it by bilinear interpolation, and have a gap when their nearest cell
    does. Where cells are masked, `network.nodes` is still met exactly, while `network.grid` loses
    the nodes on the mask. At stations, `network.nodes` picks a random subset. The nodes of
    `network.positions` must be at stations, or on cells that are not masked.
    """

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
    key=lambda field: (*map(file_version, recording_files(field.path)), reading_key(field)),
)
def _read(field: FileField) -> Field:
    """Every sweep point asks, so the files are read again only if they have changed."""
    from ensemble_sim.readers.read import read_source

    return read_source(field.path, stations_of(field), field)
