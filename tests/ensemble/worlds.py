"""Small trials, built without scenario files."""

import dataclasses
import itertools

import numpy as np

from ensemble_sim.core.layout import grid_positions
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.simulation import run_rounds
from ensemble_sim.ensemble.world import World
from ensemble_sim.fields.network import Network
from ensemble_sim.model.protocols import Plan
from ensemble_sim.model.scene import Deployment, FieldPower, SideInformation
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Radio
from ensemble_sim.radio.power import Power
from ensemble_sim.schemes.catalog import SCHEMES

SLOT = 16e-6
POWER = 1e-3


def gaussian_field(nodes, seed=0):
    """Scaled to a mean square of exactly 1."""
    field = np.random.default_rng(seed).standard_normal(nodes)
    return field / np.sqrt(np.mean(field**2))


def make_world(
    nodes=64,
    slots=32,
    *,
    field=None,
    positions=None,
    offset=0.0,
    mean_square=1.0,
    gap_rates=0.0,
    network=None,
    power=None,
    radio=None,
    trial=0,
    own=None,
    calibration=None,
    every=1,
    sends="sums",
    **channel,
):
    """Nodes 1 m apart on a line that starts at the fusion center, unless placed. `own` holds
    the nodes' own values, by name."""
    field = gaussian_field(nodes) + offset if field is None else np.asarray(field, float)
    nodes = len(field)
    if positions is None:
        deployment = Deployment(grid_positions((nodes,)) + 0.5, (nodes,), fusion_center=(0.0, 0.0))
    else:
        deployment = Deployment(np.asarray(positions, float), fusion_center=(0.0, 0.0))
    deployment = dataclasses.replace(deployment, **own or {})
    known = SideInformation(
        np.full(nodes, offset),
        np.full(nodes, mean_square),
        (offset - 5, offset + 5),
        gap_rates=gap_rates,
    )
    knowledge = Knowledge(
        deployment,
        known,
        Network(**network or {}),
        Channel(**channel),
        Power(**power or {}),
        Radio(**radio or {}),
        slots,
        seed=1,
        overrides={"every": every},
        sends=sends,
        calibrate=calibration and (lambda: calibration),
    )
    power = FieldPower.of([field], known.offset)
    return World(knowledge, lambda: itertools.repeat(field), power, Streams(1, trial))


def plan_for(world, scheme):
    return (
        SCHEMES.build(scheme).plan(world.knowledge.briefing)
        if isinstance(scheme, str | dict)
        else scheme
    )


def play(world, scheme="rademacher", rounds=1, **options):
    return list(run_rounds(world, plan_for(world, scheme), rounds, **options))


def play_one(world, scheme="rademacher", **options):
    return play(world, scheme, **options)[0]


class Staged:
    def __init__(self, stages):
        self.stages = stages

    def plan(self, briefing):
        return Plan(stages=self.stages)
