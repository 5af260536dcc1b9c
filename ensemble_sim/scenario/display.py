"""A scenario as a table, for a notebook."""

import html
import math
import reprlib
from typing import Any

from ensemble_sim.scenario.keys import look_up
from ensemble_sim.scenario.leaves import leaves, writable

_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxdict = 12
_SHORT.maxstring = 200


def as_html(scenario: Any) -> str:
    """A row for each key that differs from its default, with its value and unit."""
    rows = []
    for path, value, _, is_default in leaves(scenario):
        if path == ("sweep",):
            rows += [(f"sweep.{key}", _text(values)) for key, values in value.items()]
        elif not is_default or path == ("trials",):
            key = ".".join(path)
            rows.append((key, _with_unit(value, look_up(scenario, key)[1])))
    cell = '<td style="text-align: left">{}</td>'.format
    body = "".join(f"<tr>{cell(html.escape(k))}{cell(html.escape(v))}</tr>" for k, v in rows)
    # These classes keep a notebook from reading dollar signs as mathematics.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>Scenario; other keys have their defaults</caption>{body}</table>"
    )


def _with_unit(value: Any, unit: str) -> str:
    if unit == "W" and isinstance(value, float) and value > 0:
        return f"{value:.4g} W ({10 * math.log10(value) + 30:.4g} dBm)"
    # A unit that is the field's own is not known until the field is read.
    return _text(value) if not unit or "field" in unit else f"{_text(value)} {unit}"


def _text(value: Any) -> str:
    """A value as a scenario file would hold it, with a long list cut short."""
    return _SHORT.repr(value) if not isinstance(value := writable(value), str) else value
