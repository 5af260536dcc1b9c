"""A float32 exponential that vectorizes inside a kernel's loop, as the C library's does not.

It writes e^x as 2^n · 2^f, with n whole and |f| ≤ ½. The first factor is made by writing n into a
float's exponent bits, and the second is a polynomial.
"""

import numpy as np

from ensemble_sim.core.compiled.jit import kernel

_LOG2_E = np.float32(1.4426950408889634)
_LOWEST, _HIGHEST = np.float32(-126.0), np.float32(127.0)
_ZERO, _HALF, _ONE = np.float32(0.0), np.float32(0.5), np.float32(1.0)
# 2^f ≈ 1 + c1·f + … + c5·f⁵ on [−½, ½], fitted for the least largest relative error.
_C1, _C2, _C3, _C4, _C5 = np.array(
    [0.69314698, 0.24022242, 0.055507338, 0.009671518, 0.0013264742], np.float32
)


@kernel(fastmath={"contract", "nnan", "nsz"})
def exp32(x: np.float32) -> np.float32:
    """e^x for x not NaN, with a relative error under 2e-7·(1 + |x|). It is 0 below x = −87."""
    power = min(max(x * _LOG2_E, _LOWEST), _HIGHEST)
    whole = np.floor(power + _HALF)
    f = power - whole
    mantissa = _ONE + f * (_C1 + f * (_C2 + f * (_C3 + f * (_C4 + f * _C5))))
    two_to_whole = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return mantissa * two_to_whole if power > _LOWEST else _ZERO
