"""Predicting the modes of the next snapshot from those of the last two.

This is a vector autoregression of order two. Its candidates range from one rule for all modes to a
rule for each, and from no ties between modes to free ones (ridge regression). They are averaged by
how well they predict blocks of time that they were not fitted to.
"""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array

# The figures below are changes in the filter's error, in geometric mean over real and drawn series.
# This many leading modes also follow their value one step earlier, which gives them momentum. With
# 16 the error is 1% higher. With 64 it is hardly lower, and a round takes longer.
LAGGED_MODES = 32
_FOLDS = 5  # with 3, a filter that learns from a dozen snapshots does worse
# Of the leading mode's variance. The last allows no ties at all. Every other one alone loses 3%.
_PENALTIES = np.append(np.geomspace(1e-4, 1e2, 7), np.inf)
# Errors are correlated in time, so this many count as one when candidates are weighed. With 1, the
# weights follow chance on a short series, and its error moves by up to a third.
_ERRORS_AS_ONE = 3.0
_TINY = 1e-6  # of the mean squared change: keeps a mode that never moved from dividing by zero


@dataclass(frozen=True, eq=False)
class Steps:
    """Examples of one step in time. Each array is examples × modes, in the field's units."""

    before: Array
    now: Array
    after: Array

    @property
    def states(self) -> Array:
        return np.hstack([self.now, self.before[:, :LAGGED_MODES]])

    def subset(self, kept: Array) -> "Steps":
        return Steps(self.before[kept], self.now[kept], self.after[kept])

    def along(self, axes: Array, origin: Array) -> "Steps":
        """The same steps in other coordinates. `axes` holds one axis a column."""
        return Steps(*((part - origin) @ axes for part in (self.before, self.now, self.after)))


def fit_transition(steps: Steps) -> tuple[Array, Array]:
    """The matrix that takes a state to the next, and its errors on held-out blocks of time.

    The modes are principal components of these very snapshots, which flatters a rule for each: on
    a slow field the weak modes seem fast, though new snapshots move slowly along them too. So each
    fold finds its own principal components, without its block.
    """
    count, modes = steps.now.shape
    folds, squared_errors = [], 0.0
    for block in np.array_split(np.arange(count), _FOLDS):
        others = np.delete(np.arange(count), block)
        origin = steps.now[others].mean(axis=0)
        centered = steps.now[others] - origin
        axes = np.linalg.eigh(centered.T @ centered)[1][:, ::-1]
        turned = steps.along(axes, origin)
        candidates, held_out = _candidates(turned.subset(others)), turned.subset(block)
        states = held_out.states
        squared_errors += np.array(
            [np.square(held_out.after - states @ one.T).sum(axis=0) for one in candidates]
        )
        folds.append((candidates, held_out, axes))
    weights = _candidate_weights(np.asarray(squared_errors), count)

    def averaged(candidates: Array) -> Array:
        return np.einsum("cm,cms->ms", weights, candidates)

    errors = [(held.after - held.states @ averaged(each).T) @ axes.T for each, held, axes in folds]
    rule = averaged(_candidates(steps))
    companion = np.vstack([rule, np.eye(rule.shape[1] - modes, rule.shape[1])])
    return _stable(companion, count), np.concatenate(errors)


def octaves(modes: int) -> Array:
    """The group of each mode: the first is alone, then come two, four, eight and so on."""
    return np.log2(np.arange(modes) + 1).astype(int)


def relative_sizes(rows: Array) -> Array:
    """Each row's mean square, with every column in units of its own RMS."""
    squares = np.square(rows)
    return (squares / (squares.mean(axis=0) + _floor(squares))).mean(axis=1)


def _floor(squares: Array) -> float:
    return _TINY * float(squares.mean()) or 1.0


def _candidate_weights(squared_errors: Array, count: int) -> Array:
    """Candidates × modes, from the likelihood of the errors. An octave of modes decides jointly."""
    groups = octaves(squared_errors.shape[1])
    logs = np.log(squared_errors + np.finfo(float).tiny)
    # The modes of an octave err together, so their evidence grows only as the root of their number.
    scores = np.array([np.bincount(groups, row) for row in logs]) / np.sqrt(np.bincount(groups))
    odds = np.exp((scores.min(axis=0) - scores) * count / (2 * _ERRORS_AS_ONE))
    return (odds / odds.sum(axis=0))[:, groups]


def _candidates(steps: Steps) -> Array:
    """Rules that take a state to the next modes, as candidates × modes × state."""
    # Judging steps by their change alone would favor those in which little changed, and so
    # overstate how long the field lasts. That only gives a first rule, whose errors then judge.
    first_rule = _untied(_weighted(steps, steps.after - steps.now))[0]
    weighted = _weighted(steps, steps.after - steps.states @ first_rule.T)
    states = weighted.states
    gram, crossed = states.T @ states, weighted.after.T @ states
    energies, axes = np.linalg.eigh(gram)
    ridges = energies.clip(0) + _PENALTIES[:, None, None] * (gram[0, 0] or 1.0)
    shared, own = (
        rule + ((crossed - rule @ gram) @ axes / ridges) @ axes.T for rule in _untied(weighted)
    )
    return np.concatenate([shared, (shared + own) / 2, own])


def _weighted(steps: Steps, errors: Array) -> Steps:
    """The steps scaled for least squares, so that those with unusually large errors count less.

    Real fields have stormy spells and faulty readings, which would otherwise decide the whole fit.
    """
    sizes = relative_sizes(errors)
    trust = 1 / np.maximum(sizes / (np.median(sizes[sizes > 0]) if sizes.any() else 1.0), 1.0)
    roots = np.sqrt(trust / trust.sum())[:, None]
    return Steps(steps.before * roots, steps.now * roots, steps.after * roots)


def _untied(steps: Steps) -> tuple[Array, Array]:
    """Two rules in which a mode follows only its own past: the same for all, and one for each."""
    modes = steps.now.shape[1]
    lagged = min(modes, LAGGED_MODES)
    past = np.stack([steps.now, steps.before])
    grams, crossed = (
        np.einsum("itm,jtm->mij", past, past),
        np.einsum("itm,tm->mi", past, steps.after),
    )
    changes = np.square(steps.after - steps.now).sum(axis=0)
    floor = _floor(changes)
    trust = 1 / (changes + floor)
    rules = np.zeros((2, modes, modes + lagged))
    for order, group in ((2, np.arange(lagged)), (1, np.arange(lagged, modes))):
        gram, target = grams[:, :order, :order], crossed[:, :order]
        shared = np.linalg.lstsq(np.tensordot(trust, gram, 1), trust @ target)[0]
        # A mode that these snapshots say nothing about keeps the shared rule.
        own = np.linalg.solve(gram + floor * np.eye(order), (target + floor * shared)[..., None])
        for lag in range(order):
            rules[0, group, group + lag * modes] = shared[lag]
            rules[1, group, group + lag * modes] = own[group, lag, 0]
    return rules[0], rules[1]


def _stable(transition: Array, count: int) -> Array:
    """With every growing pattern slowed, so that it fades within ten training periods.

    A trend would otherwise grow without end wherever nobody samples it. Other patterns are kept.
    """
    largest = 1 - 0.1 / count
    poles, patterns = np.linalg.eig(transition)
    growing = np.abs(poles) > largest
    if not growing.any():
        return transition
    change = poles[growing] * (largest / np.abs(poles[growing]) - 1)
    return transition + ((patterns[:, growing] * change) @ np.linalg.pinv(patterns)[growing]).real
