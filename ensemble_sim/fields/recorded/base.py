"""A recording as a study's field: split in time order, and laid on the network."""

import dataclasses
import functools
import itertools
import math
import pickle
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached
from pydantic import field_validator

from ensemble_sim.core.arrays import Array, corners
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import file_version
from ensemble_sim.core.layout import Layout
from ensemble_sim.fields.area import recorded_area
from ensemble_sim.fields.base import FieldSettings, Outline
from ensemble_sim.fields.moments import Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.node_table import node_table, own_value_columns, stations_of
from ensemble_sim.fields.recorded.clock import real_times, snapshot_times
from ensemble_sim.fields.recorded.own_nodes import OwnNodes
from ensemble_sim.fields.recorded.resample import Resampling
from ensemble_sim.fields.side_information import declared, learned
from ensemble_sim.model.field import Field
from ensemble_sim.model.scene import Area, FieldPower, Scene
from ensemble_sim.model.settings import setting
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training
from ensemble_sim.readers.files import existing
from ensemble_sim.readers.keys import ReadKeys

_USUAL_SHARE = 0.7
_FEWEST_SNAPSHOTS = 2


class RecordedField(ReadKeys, FieldSettings):
    """Every trial replays the held-out snapshots. A lone snapshot serves every round."""

    train: int | float | None = setting(
        None,
        "The share of the snapshots to train on, from the start, or their number. By default "
        "0.7, or 0 where there are under three.",
    )
    rescale: bool = setting(False, "Shrink or stretch the positions to span network.size.")

    @field_validator("train")
    @classmethod
    def _check_train(cls, train: float | None) -> float | None:
        if train is None or 0 <= train < 1 or (isinstance(train, int) and train >= 2):
            return train
        raise ValueError(
            f"{train} is neither a share under 1, such as 0.7, nor a whole number of snapshots"
        )

    @abstractmethod
    def recording(self) -> Field: ...

    def _recording_on(self, network: Network) -> Field:
        """A bare matrix is an image, unless the study treats its rows as snapshots."""
        field = self.recording()
        if not field.rows_may_be_snapshots or field.shape is None:
            return field
        rows, columns = field.shape
        node_a_column = network.count == columns
        if self.train is not None:
            grid = network.grid if node_a_column else None
            return _rows_as_snapshots(field, grid or (columns,))
        if node_a_column and rows != columns:
            raise InputError(
                f"the field's {rows:,} × {columns:,} values may be snapshots of the network's "
                f"{columns:,} nodes, or one image; for snapshots set field.positions, or "
                f"field.shape = {list(network.grid or [columns])}, and for an image "
                f"field.shape = [{rows}, {columns}]"
            )
        return field

    def training_count(self, snapshots: int) -> int:
        train = _USUAL_SHARE if self.train is None else self.train
        count = (
            int(train) if train >= 1 else min(math.floor(train * snapshots + 1e-9), snapshots - 1)
        )
        if self.train is None and count < _FEWEST_SNAPSHOTS:
            return 0
        if train and snapshots == 1:
            raise InputError(
                "field.train is set, but the field has one snapshot; remove it or, if the rows of "
                "an array are snapshots, give field.positions or field.shape"
            )
        if train and not _FEWEST_SNAPSHOTS <= count < snapshots:
            raise InputError(
                f"field.train = {train} takes {count:,} of {snapshots:,} snapshots; training "
                f"needs {_FEWEST_SNAPSHOTS} at least, and must leave one to test on"
            )
        return count

    def outline(self, network: Network) -> Outline:
        field = self._recording_on(network)
        resampling = self._nodes_on(field, network)[0]
        nodes, count = resampling.count(), self.training_count(field.snapshots)
        notes = [*field.remarks, *resampling.notes]
        table = node_table(network)
        if not (table and table.own) and (unused := _own_value_columns(self)):
            notes.append(
                f"field.positions only places the stations; for {', '.join(unused)} to count, give "
                "that table as network.positions too"
            )
        if field.to_scale and not self.rescale and network.size != Network().size:
            notes.append("the field has its own positions; network.size needs field.rescale = true")
        if field.snapshots > 1 and not count and (self.offset is None or self.rms is None):
            notes.append("with no training, field.offset and field.rms describe all the snapshots")
        rounds = field.snapshots - count if field.snapshots > 1 else None
        shares_training = count > 0 and not resampling.varies
        dates = times[count:] if rounds and (times := real_times(field)) is not None else None
        return Outline(
            nodes,
            field.units,
            rounds,
            tuple(notes),
            shares_training,
            count,
            dates,
            field.values.size,
        )

    def stage(self, network: Network, seed: int, rounds: int) -> Callable[[int], Scene]:
        field = self._recording_on(network)
        resampling, center = self._nodes_on(field, network)
        count = self.training_count(field.snapshots)
        past, held_out = field.values[:count], field.values[count:]
        times = snapshot_times(field, count)

        def time_of(round_index: int) -> float:
            return float(times[count + round_index] if field.snapshots > 1 else round_index)

        def recorded() -> Iterator[Array]:
            return itertools.repeat(held_out[0]) if field.snapshots == 1 else iter(held_out)

        def area(streams: Streams) -> Area | None:
            if resampling.keeps_nodes:
                return None
            return recorded_area(resampling.source, recorded(), streams)

        @functools.lru_cache(maxsize=1)
        def scene(trial: int) -> Scene:
            deployment, read = resampling.deploy(Streams(seed, trial), center)
            if count:
                seen = np.ascontiguousarray(
                    past if resampling.keeps_nodes else list(map(read, past))
                )
                if np.isnan(seen).all():
                    raise InputError("no node has a reading to train on; raise field.train")
                known = learned(self, Training.of(seen, times=times[:count]))
            else:
                known = declared(self, deployment.nodes, Moments.of(map(read, held_out)))

            def snapshots() -> Iterator[Array]:
                return map(read, recorded())

            @functools.lru_cache(maxsize=4)
            def power(rounds: int, every: int = 1) -> FieldPower:
                return FieldPower.of(map(read, held_out[:rounds:every]), known.offset)

            return Scene(deployment, known, snapshots, power, area, time_of, field.snapshots > 1)

        return scene if resampling.varies else lambda trial: scene(0)

    def _nodes_on(
        self, field: Field, network: Network
    ) -> tuple[Resampling | OwnNodes, tuple[float, float]]:
        """How the network's nodes are laid on the recording, and where the fusion center is."""
        low, high = corners(field.positions)
        positions, middle = field.positions, (low + high) / 2
        if not field.to_scale or self.rescale:
            if not field.to_scale and field.shape:
                low, high = np.zeros_like(low), np.array(field.shape[::-1], float)
            spans = high - low if isinstance(network.size, tuple) else (high - low).max()
            scale = np.resize(network.size, len(low)) / np.where(spans > 0, spans, 1.0)
            positions, middle = (positions - low) * scale, (high - low) / 2 * scale
        x, y = network.fusion_center or (*middle.tolist(), 0.0)[:2]
        source, table = Layout(positions, field.shape, field.cells), node_table(network)
        nodes = OwnNodes(field, source, table, network) if table else Resampling(source, network)
        return nodes, (x, y)


def reading_key(keys: ReadKeys) -> Hashable:
    """Equal where two sets of keys read a source alike."""
    # The pickle is never loaded. It only makes an array or a frame of positions hashable.
    values = pickle.dumps([getattr(keys, name) for name in ReadKeys.model_fields])
    return values, isinstance(keys.positions, str) and file_version(existing(Path(keys.positions)))


@cached(LRUCache(1), key=reading_key, lock=threading.Lock())
def _own_value_columns(keys: ReadKeys) -> list[str]:
    """Those of `field.positions` that look meant for `network.positions`, such as a battery."""
    return own_value_columns(stations.table) if (stations := stations_of(keys)) else []


@functools.lru_cache(maxsize=1)
def _rows_as_snapshots(image: Field, shape: tuple[int, ...]) -> Field:
    from ensemble_sim.readers.arrays.layouts import IMAGE_NOTE
    from ensemble_sim.readers.read import read_field

    matrix = np.full(image.shape or (), np.nan)
    matrix.flat[slice(None) if image.cells is None else image.cells] = image.values[0]
    # Fill values are gaps by now, so the extremes that are left must not be suspected again.
    field = read_field(matrix, shape=shape, units=image.units, genuine=image.value_range)
    note = "with no positions, the columns are laid out in order, as evenly spaced nodes"
    notes = tuple(note if earlier == IMAGE_NOTE else earlier for earlier in image.notes)
    return dataclasses.replace(field, variable=image.variable, notes=notes)
