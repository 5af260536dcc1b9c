"""A study as a list of cases: one scheme at one sweep point."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ensemble_sim.fields.base import Outline
from ensemble_sim.model.field import Field
from ensemble_sim.model.scene import Scene
from ensemble_sim.scenario.files import writable
from ensemble_sim.scenario.keys import leaves
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.fingerprint import digest, file_digest
from ensemble_sim.study.staging import StagedFields

# Raise this with any change that alters the numbers a scenario gives, so none are resumed stale.
MODEL_VERSION = 2
_SIGNIFICANT_DIGITS = 13
# Calls of `simulate` belong to no run. They share these, so that a loop over trials fits once.
_FIELDS_OUTSIDE_RUNS = StagedFields()


@dataclass(frozen=True, eq=False)
class Case:
    """`scenario` is the study's at sweep point `point`, with a search's `changes` made.

    `settings` is flat and plain, and holds all that a trial's numbers depend on. Rows are
    stored under `key`, a digest of the settings that differ from their defaults, so a release that
    adds a setting leaves the key as it was. `stage_key` covers what the field and fits depend on.
    """

    point: int
    scheme: str
    changes: Mapping[str, Any]
    scenario: Scenario
    outline: Outline
    settings: Mapping[str, Any]
    key: str
    stage_key: str
    fields: StagedFields

    @classmethod
    def of(
        cls,
        scenario: Scenario,
        scheme: str,
        point: int = 0,
        changes: Mapping[str, Any] | None = None,
        fields: StagedFields | None = None,
    ) -> "Case":
        if changes:
            scenario = scenario.replace(changes)
        outline = scenario.field.outline(scenario.network)
        settings, defaults = _describe(scenario, scheme)
        settings["rounds"] = scenario.rounds or outline.recorded_rounds or 1
        # A user's code may keep fits on the training set, which must not outlive an edit.
        staged = {
            key: value
            for key, value in settings.items()
            if key.startswith(("field.", "network.", "seed")) or str(value).startswith("<")
        }
        chosen = {key: value for key, value in settings.items() if key not in defaults}
        keys = (digest(json.dumps(table, sort_keys=True)) for table in (chosen, staged))
        key, stage_key = keys
        if fields is None:
            # A digest cannot tell all that a user's code does, so nothing made with it is shared.
            fields = StagedFields() if _runs_users_code(settings) else _FIELDS_OUTSIDE_RUNS
        return cls(
            point, scheme, changes or {}, scenario, outline, settings, key, stage_key, fields
        )

    def varied(self, changes: Mapping[str, Any]) -> "Case":
        return Case.of(self.scenario, self.scheme, self.point, changes, self.fields)

    def scene(self, trial: int) -> Scene:
        """The nodes, their field and what is known of it, in one trial."""
        scenario = self.scenario
        return self.fields.get(
            self.stage_key,
            lambda: scenario.field.stage(scenario.network, scenario.seed),
            self.outline.bytes_needed,
        )(trial)

    @property
    def slots(self) -> int:
        return self.scenario.schemes[self.scheme].slots or self.scenario.slots

    @property
    def rounds(self) -> int:
        return self.settings["rounds"]

    @property
    def shares_snapshots(self) -> bool:
        """Whether all trials replay one recording, so that they are not independent."""
        return self.outline.recorded_rounds is not None and self.rounds > 1


def cases_of(scenario: Scenario) -> list[Case]:
    """The cases of one run, which share their staged fields."""
    fields = StagedFields()
    return [
        Case.of(at, name, index, fields=fields)
        for index, at in enumerate(map(scenario.at, scenario.sweep_points()))
        for name in at.schemes
    ]


def _runs_users_code(settings: Mapping[str, Any]) -> bool:
    data = (f"<{Field.__name__}>", "<ndarray>")
    objects = (value for value in map(str, settings.values()) if " with digest " in value)
    return any(not value.startswith((*data, "a file")) for value in objects)


def _describe(scenario: Scenario, scheme: str) -> tuple[dict[str, Any], set[str]]:
    """The settings that one scheme's trials depend on, and which of them are at their default."""
    settings: dict[str, Any] = {"model version": MODEL_VERSION}
    defaults = set()
    for path, value, is_file, is_default in leaves(scenario):
        if path[0] in ("trials", "sweep", "search") or (path[0] == "schemes" and path[1] != scheme):
            continue
        key = ".".join(path)
        settings[key] = (
            f"a file with digest {file_digest(key, value)}" if is_file else _plain(value)
        )
        if is_default:
            defaults.add(key)
    return settings, defaults


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        # "-90 dBm" and 1e-12 are one power, though their last bits differ.
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    if isinstance(value, str | int):
        return value
    name = "<table>" if isinstance(value, Mapping) else writable(value)
    return f"{name} with digest {digest(value)}"
