"""A study as a list of cases. A case is one scheme at one sweep point."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.fields.base import Outline
from ensemble_sim.model.field import Field
from ensemble_sim.model.scene import Scene
from ensemble_sim.radio.power import Calibration
from ensemble_sim.scenario.leaves import leaves, writable
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.fingerprint import digest
from ensemble_sim.study.inputs import InputFiles
from ensemble_sim.study.staging import StagedFields, field_bytes

# Raise this with any change that alters a scenario's numbers, so that no older run is resumed.
MODEL_VERSION = 3
_SIGNIFICANT_DIGITS = 13
_STAGED_KEYS = ("field.", "network.", "seed", "rounds", "warm_up")
# Calls of `simulate` belong to no run. They share these fields, so that a loop over the trials
# learns from the training snapshots only once.
_FIELDS_OUTSIDE_RUNS = StagedFields()


@dataclass
class Shared:
    """What the cases of one run share: its input files, staged fields, calibrations and digests."""

    files: InputFiles = field(default_factory=InputFiles)
    fields: StagedFields = field(default_factory=StagedFields)
    calibrations: dict[str, Calibration] = field(default_factory=dict)  # by the key of a case
    is_outside_runs: bool = False
    _descriptions: dict[tuple[str, int], tuple[str, Any]] = field(default_factory=dict)
    _counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def describe(self, key: str, value: Any) -> str:
        """The name and digest of the Python object under `key`, as the run first saw it."""
        if (key, id(value)) not in self._descriptions:
            text = f"{writable(value)} with digest {digest(value)}"
            # Two swept functions can have one digest and still behave differently. They are
            # numbered, so that their results are stored apart.
            self._counts[key, text] += not _is_data(value)
            if self._counts[key, text] > 1:
                text += f" (number {self._counts[key, text]})"
            # The object is held so that Python cannot give its id to another.
            self._descriptions[key, id(value)] = text, value
        return self._descriptions[key, id(value)][0]


@dataclass(frozen=True, eq=False)
class Case:
    """One scheme at one sweep point."""

    point: int
    scheme: str
    changes: Mapping[str, Any]  # what a search changed at this point, such as the power
    scenario: Scenario  # at this point, with the changes made, reading the run's copies of files
    outline: Outline
    settings: Mapping[str, Any]  # all that a trial's numbers depend on, as plain values
    code: tuple[str, ...]  # the names and digests of the user's functions and objects
    # Rows are stored under this digest of the settings. Those at their defaults are left out of
    # it, so a release that adds a setting leaves the key as it was.
    key: str
    stage_key: str  # a digest of the settings that the field and its fits depend on
    shared: Shared

    @classmethod
    def of(
        cls,
        scenario: Scenario,
        scheme: str,
        point: int = 0,
        changes: Mapping[str, Any] | None = None,
        shared: Shared | None = None,
    ) -> "Case":
        """`scenario` is at the sweep point already. With no `shared`, the case is in no run."""
        shared = shared or Shared(is_outside_runs=True)
        if changes:
            scenario = scenario.replace(changes)
        settings, defaults, code, copies = _describe(scenario, scheme, shared)
        if copies:
            scenario = scenario.replace(copies)
        outline = scenario.field.outline(scenario.network)
        outline = replace(
            outline, notes=tuple(map(shared.files.with_original_names, outline.notes))
        )
        left = (outline.recorded_rounds or 0) - scenario.warm_up
        settings["rounds"] = scenario.rounds or max(left, 1)
        # A user's code can change without changing its digest, so fields that were made with it
        # are not kept for the next call.
        if shared.is_outside_runs and not code:
            shared.fields = _FIELDS_OUTSIDE_RUNS
        chosen = {key: value for key, value in settings.items() if key not in defaults}
        staged = [item for item in settings.items() if item[0].startswith(_STAGED_KEYS)]
        return cls(
            point=point,
            scheme=scheme,
            changes=changes or {},
            scenario=scenario,
            outline=outline,
            settings=settings,
            code=code,
            key=digest(json.dumps(chosen, sort_keys=True)),
            # The code counts too, since it may cache its own fits in the field's `Training`.
            stage_key=digest(json.dumps([staged, code])),
            shared=shared,
        )

    def varied(self, changes: Mapping[str, Any]) -> "Case":
        changes = {**self.changes, **changes}  # a worker starts from the sweep point
        return Case.of(self.scenario, self.scheme, self.point, changes, self.shared)

    def scene(self, trial: int) -> Scene:
        """The nodes, their field and what is known of it, in one trial."""
        scenario = self.scenario
        return self.shared.fields.get(
            self.stage_key,
            lambda: scenario.field.stage(scenario.network, scenario.seed, self.rounds),
            field_bytes(self.outline),
        )(trial)

    @property
    def slots(self) -> int:
        return self.scenario.schemes[self.scheme].slots or self.scenario.slots

    @property
    def rounds(self) -> int:
        """The rounds that a trial plays, those of the warm-up included."""
        return self.scenario.warm_up + self.scored_rounds

    @property
    def lag(self) -> int:
        """The most later rounds that an estimate waits for."""
        lag = self.scenario.smoothing_lag
        return self.scored_rounds - 1 if lag == "all" else min(lag, self.scored_rounds - 1)

    @property
    def scored_rounds(self) -> int:
        return self.settings["rounds"]

    @property
    def shares_snapshots(self) -> bool:
        """Whether all trials replay one recording, so that they are not independent."""
        return self.outline.recorded_rounds is not None and self.scored_rounds > 1


def cases_of(scenario: Scenario, files: InputFiles | None = None) -> list[Case]:
    """The cases of one run, by sweep point and then by scheme."""
    shared = Shared(files or InputFiles())
    return [
        Case.of(at, name, index, shared=shared)
        for index, at in enumerate(map(scenario.at, scenario.sweep_points()))
        for name in at.schemes
    ]


def _describe(
    scenario: Scenario, scheme: str, shared: Shared
) -> tuple[dict[str, Any], set[str], tuple[str, ...], dict[str, Any]]:
    """The settings that one scheme's trials depend on, the keys of those at their defaults, the
    descriptions of those that are a user's code, and the run's copies of those that are files."""
    settings: dict[str, Any] = {"model version": MODEL_VERSION}
    defaults, code, copies = set(), [], {}

    def plain(key: str, value: Any) -> Any:
        if isinstance(value, float):
            # "-90 dBm" and 1e-12 are one power, though their last bits differ.
            return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
        if isinstance(value, str | int):
            return value
        if isinstance(value, tuple):
            return [plain(key, item) for item in value]
        if isinstance(value, Mapping):
            return {str(name): plain(f"{key}.{name}", item) for name, item in value.items()}
        text = shared.describe(key, value)
        if not _is_data(value):
            code.append(text)
        return text

    for path, value, is_file, is_default in leaves(scenario):
        if path[0] in ("trials", "sweep", "search") or (path[0] == "schemes" and path[1] != scheme):
            continue
        if path[0] == "metrics" and path[2] == "unit":
            continue  # it only labels a column, so changing it must not stop a study resuming
        key = ".".join(path)
        if is_file:
            copy, content = shared.files.fix(key, value)
            settings[key] = f"a file with digest {content}"
            if copy != value:
                copies[key] = copy
        else:
            settings[key] = plain(key, value)
        if is_default:
            defaults.add(key)
    return settings, defaults, tuple(code), copies


def _is_data(value: Any) -> bool:
    """Whether an object only holds numbers, so that its digest tells all about it."""
    return isinstance(value, Field | Projection) or hasattr(value, "__array__")
