"""A recording as a study's field: split in time order, and laid on the network."""

import dataclasses
import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from pydantic import field_validator

from ensemble_sim.core.arrays import Array, corners
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.fields.base import FieldSettings, Outline
from ensemble_sim.fields.moments import Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.node_table import node_table
from ensemble_sim.fields.recorded.clock import snapshot_times
from ensemble_sim.fields.recorded.own_nodes import OwnNodes
from ensemble_sim.fields.recorded.resample import Resampling
from ensemble_sim.fields.side_information import declared, learned
from ensemble_sim.model.field import Field
from ensemble_sim.model.scene import FieldPower, Scene
from ensemble_sim.model.settings import setting
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training

_USUAL_SHARE = 0.7
_FEWEST_SNAPSHOTS = 2


class RecordedField(FieldSettings):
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
        if field.to_scale and not self.rescale and network.size != Network().size:
            notes.append("the field has its own positions; network.size needs field.rescale = true")
        if field.snapshots > 1 and not count and (self.offset is None or self.rms is None):
            notes.append("with no training, field.offset and field.rms describe all the snapshots")
        bytes_needed = field.values.nbytes + nodes * (250.0 + 26.0 * (count or field.snapshots))
        bytes_needed += 36.0 * nodes * count  # for filling the gaps in the training snapshots
        rounds = field.snapshots - count if field.snapshots > 1 else None
        shares_training = count > 0 and not resampling.varies
        dates = field.dates[count:] if rounds and field.dates is not None else None
        return Outline(
            nodes, bytes_needed, field.units, rounds, tuple(notes), shares_training, count, dates
        )

    def stage(self, network: Network, seed: int, rounds: int) -> Callable[[int], Scene]:
        field = self._recording_on(network)
        resampling, center = self._nodes_on(field, network)
        count = self.training_count(field.snapshots)
        past, held_out = field.values[:count], field.values[count:]
        times = snapshot_times(field, count)

        def time_of(round_index: int) -> float:
            return float(times[count + round_index] if field.snapshots > 1 else round_index)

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
                return map(
                    read, itertools.repeat(held_out[0]) if field.snapshots == 1 else held_out
                )

            @functools.lru_cache(maxsize=4)
            def power(rounds: int) -> FieldPower:
                return FieldPower.of(map(read, held_out[:rounds]), known.offset)

            return Scene(deployment, known, snapshots, power, time_of)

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
            scale = network.size / ((high - low).max() or 1.0)
            positions, middle = (positions - low) * scale, (high - low) / 2 * scale
        x, y = network.fusion_center or (*middle.tolist(), 0.0)[:2]
        source, table = Layout(positions, field.shape, field.cells), node_table(network)
        nodes = OwnNodes(field, source, table, network) if table else Resampling(source, network)
        return nodes, (x, y)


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
