"""Shorthands for staging a field."""

import itertools

import numpy as np

from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.network import Network


def stage(field, seed=1, trial_rounds=1, **network):
    settings, nodes = as_field(field), Network(**network)
    outline = settings.outline(nodes)
    scenes = settings.stage(nodes, seed, trial_rounds)
    assert scenes(0).deployment.nodes == outline.nodes
    return scenes


def rounds(scene, count=None):
    return np.array(list(itertools.islice(scene.snapshots(), count)))
