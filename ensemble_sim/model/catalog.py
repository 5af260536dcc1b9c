"""Finding the settings class of a field, scheme or decoder from its `kind` in a scenario."""

import difflib
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ensemble_sim.model.settings import Settings, key_name


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a mistyped name: the nearest choice, or else a list of them all."""
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f'did you mean "{close[0]}"?' if close else f"choose from {', '.join(choices)}"


@dataclass(frozen=True)
class Catalog:
    """The built-in kinds of one thing. A kind's module is imported only when it is used.

    `noun` names the thing in messages, such as "decoder". `places` maps each kind to its
    "module:Class" within `package`.
    """

    noun: str
    package: str
    places: Mapping[str, str]

    def __getitem__(self, kind: str) -> type[Settings]:
        return pkgutil.resolve_name(f"{self.package}.{self.places[kind]}")

    def build(self, choice: Any) -> Any:
        """Settings from a kind's name, or from a table with a `kind` key."""
        table = {"kind": choice} if isinstance(choice, str) else choice
        if isinstance(table, Mapping):
            table = {"kind" if key_name(str(k)) == "kind" else k: v for k, v in table.items()}
        if not isinstance(table, Mapping) or not isinstance(table.get("kind"), str):
            raise ValueError(f'a {self.noun} needs a "kind": one of {", ".join(self.places)}')
        kind = table["kind"].strip().lower().replace("_", "-")
        if kind not in self.places:
            raise ValueError(
                f'there is no {self.noun} of kind "{table["kind"]}"; {suggest(kind, self.places)}'
            )
        return self[kind].model_validate({**table, "kind": kind})
