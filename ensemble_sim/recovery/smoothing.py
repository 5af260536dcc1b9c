"""Revising each round's estimate once later rounds are in.

This is the smoother of Rauch, Tung and Striebel ("Maximum likelihood estimates of linear dynamic
systems", 1965), written for the changes that hindsight makes. It serves every tracker whose
memory is a `Smoothable`.
"""

import numbers
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.observation import Estimate
from ensemble_sim.recovery.base import DecoderSettings


class Shift(NamedTuple):
    """A change in a state's mean and covariance. Leading axes hold independent states."""

    state: Array
    covariance: Array


class Step(NamedTuple):
    """What a round's samples changed, and the gain that carries a change back by one round."""

    correction: Shift
    gain: Array

    def back(self, later: Shift | None) -> Shift:
        """The shift of the round before, given this round's own."""
        state, covariance = self.correction
        if later is not None:
            state, covariance = state + later.state, covariance + later.covariance
        return Shift((self.gain @ state[..., None])[..., 0], self.gain @ covariance @ self.gain.mT)


# Takes a round's estimate, and a shift for each block of its state.
Revise = Callable[[Estimate, Sequence[Shift]], Estimate]


class Smoothable(ABC):
    """What a tracker believes after a round."""

    @abstractmethod
    def at(self, time: float) -> Self:
        """The belief at a later time, with no new samples."""

    @abstractmethod
    def steps_from(self, before: Self) -> tuple[Sequence[Step], Revise] | None:
        """The step of each block of the state, and how to revise the estimate of the round before.

        None says that this round tells nothing of that one. The result may be kept for long, so it
        holds no more than it needs.
        """


def checked_lag(lag: object) -> int | Literal["all"]:
    if isinstance(lag, numbers.Integral) and not isinstance(lag, bool) and int(lag) >= 0:
        return int(lag)
    if isinstance(lag, str) and lag == "all":
        return "all"
    raise InputError(f'smoothing_lag must be a number of rounds, 0 or more, or "all", not {lag!r}')


def check_smooths(decoder: object, name: str) -> None:
    if not (isinstance(decoder, DecoderSettings) and decoder.smooths):
        raise InputError(
            f'smoothing_lag: {name} cannot revise an estimate by later rounds; use "kalman", or '
            '"auto" without track = false, or set smoothing_lag = 0'
        )


class _Waiting(NamedTuple):
    estimate: Estimate
    link: tuple[Sequence[Step], Revise] | None  # to the round before


class Smoother:
    """Holds the estimates of the last rounds, and revises them by all that came after."""

    def __init__(self) -> None:
        self._waiting: deque[_Waiting] = deque()
        self._memory: object = None
        self._belief: Smoothable | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, estimate: Estimate, time: float) -> None:
        memory, before, link = estimate.memory, self._belief, None
        self._belief = memory if isinstance(memory, Smoothable) else None
        if self._belief and memory is self._memory:  # nothing arrived
            self._belief = self._belief.at(time)
        if self._belief and before:
            link = self._belief.steps_from(before)
        self._memory = memory
        self._waiting.append(_Waiting(replace(estimate, memory=None, forecast=None), link))

    def pop(self) -> Estimate:
        """Remove the oldest round, and return its revised estimate."""
        ((estimate, revise, shifts),) = deque(self._backward(), maxlen=1)
        self.drop()
        return revise(estimate, shifts) if revise else estimate

    def drop(self) -> None:
        """Remove the oldest round."""
        self._waiting.popleft()

    def estimates(self) -> list[Estimate]:
        """The revised estimates of all the rounds that are held, oldest first."""
        rounds = self._backward()
        return [revise(one, shifts) if revise else one for one, revise, shifts in rounds][::-1]

    def _backward(self) -> Iterator[tuple[Estimate, Revise | None, Sequence[Shift]]]:
        revise: Revise | None = None
        shifts: Sequence[Shift] = ()
        for index, (estimate, link) in enumerate(reversed(self._waiting), 1):
            yield estimate, revise, shifts
            steps, revise = link if link and index < len(self) else ((), None)
            shifts = [step.back(shifts[i] if shifts else None) for i, step in enumerate(steps)]
