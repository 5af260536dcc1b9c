"""How far two numbers may lie apart and still count as one result."""

import math

# On one kind of processor a trial repeats far more closely than this share. A smaller one would
# catch smaller edits, and refuse more updates of a library.
SAME_PROCESSOR = 1e-4
# Another kind adds in another order, and iterative decoders magnify that. This is ten times the
# largest difference that was measured.
OTHER_PROCESSOR = 0.02
# An exact recovery leaves an error of rounding alone, whose size means nothing. Single precision
# leaves about 10⁻¹⁴ of the field's power, and a poorly conditioned solve a few thousand times that.
_EXACT = 1e-10


def rounding_floor(unit: str, mse: float, signal_power: float) -> float:
    """The size below which a metric in this unit is rounding alone, given the trial's `mse`."""
    floor = _EXACT * (signal_power or _EXACT)  # a constant field has no power to measure by
    if unit == "field²":
        return floor
    if unit == "field":
        return math.sqrt(floor)
    # A metric of no stated unit may be either, so it has a floor once the recovery is exact.
    return max(floor, math.sqrt(floor)) if not unit and mse <= floor else 0.0
