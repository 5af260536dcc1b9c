"""Rules that the untrained decoders keep on any rows, each with a case that once broke it."""

import numpy as np
import pytest
from scipy.stats import gmean

import ensemble_sim as es
from ensemble_sim.core.layout import grid_positions

GAUSSIAN = {"kind": "gaussian", "train": 0}


def errors(study, decoder=None, trials=4):
    """The mean squared error over the field's variance, and over that of the offset alone."""
    totals = np.zeros(3)
    for trial in range(trials):
        played = es.simulate(study, trial=trial)
        misses = played.reconstruct(decoder).field, played.truth.mean(), played.observation.offset
        totals += [np.mean((played.truth - each) ** 2) for each in misses]
    return totals[0] / totals[1:]


def study(scheme, field, network, slots, decibels=30, **channel):
    return {
        "slots": slots,
        "field": field,
        "network": network,
        "channel": {"noise_power": 1.0, **channel},
        "power": {"total": 10 ** (decibels / 10)},
        "schemes": {"only": scheme},
    }


@pytest.mark.parametrize("scheme", ["matched", "cells", "walsh"])
def test_known_gains_are_part_of_the_rows(scheme):
    unequal = study(scheme, GAUSSIAN, {"nodes": 256}, 64, noise_power=1e-11, path_loss_exponent=3)
    unequal["power"] = {"control": "full"}
    assert errors(unequal, trials=10)[0] < {"matched": 0.05, "cells": 0.16, "walsh": 0.25}[scheme]


@pytest.mark.parametrize("strays", [1, 200])
def test_cells_count_only_where_there_are_nodes(strays):
    positions = np.random.default_rng(0).uniform(0, 100, (400, 2))
    values = np.sin(positions[:, 0] / 12) + np.cos(positions[:, 1] / 17)
    moved = positions + 2000 * (np.arange(400) < strays)[:, None]
    near, far = (
        errors(study("cells", {"values": es.Field(values, places)}, {}, 64))[0]
        for places in (positions, moved)
    )
    assert near < 0.02
    assert far < (0.03 if strays == 1 else 0.1)


@pytest.mark.parametrize(
    ("scheme", "field", "network", "slots"),
    [
        ("cells", "bumps", {"nodes": 700, "layout": "random"}, 120),
        ("cells", "doppler", {"nodes": 1500, "layout": "random"}, 60),
        ("cells", GAUSSIAN, {"nodes": 500, "layout": "clustered"}, 60),
        ("rademacher", "blocks", {"nodes": 512}, 100),
        ("matched", "front", {"nodes": 400}, 100),
        ("points", GAUSSIAN, {"nodes": 400}, 60),
    ],
)
def test_more_power_does_not_raise_the_error(scheme, field, network, slots):
    found = np.array([errors(study(scheme, field, network, slots, db))[0] for db in (0, 10, 30)])
    assert (found[1:] < 1.05 * found[:-1]).all()


@pytest.mark.parametrize("scheme", ["matched", "rademacher", "points", "cells"])
def test_more_slots_do_not_raise_the_error(scheme):
    scenario = es.load("error-vs-slots").replace({"sweep": {}, "schemes": {"only": scheme}})
    found = np.array([errors(scenario.replace({"slots": k}))[0] for k in (10, 30, 200, 500, 800)])
    # At the noise floor, which is a fiftieth of the sensors' noise, four trials differ by chance.
    assert (found[1:] < 1.1 * found[:-1] + 1e-4).all()


@pytest.mark.parametrize(
    ("scheme", "decoder"),
    [
        ("points", "auto"),
        ("points", "kriging"),
        ("points", "amp"),
        ("rademacher", "auto"),
        ("rademacher", "iht"),
        ("walsh", "amp"),
        ("matched", "auto"),
        ("cells", "auto"),
    ],
)
@pytest.mark.parametrize("slots", [1, 3, 14])
@pytest.mark.parametrize(
    "field", [GAUSSIAN | {"length": 1}, {"kind": "spikes", "train": 0, "count": 3}], ids=str
)
def test_few_slots_are_hardly_worse_than_the_offset(field, slots, scheme, decoder):
    assert errors(study(scheme, field, {"nodes": 64}, slots), decoder, trials=30)[1] < 1.1


def test_one_sample_is_not_taken_for_the_level_of_the_whole_field():
    assert errors(study("points", GAUSSIAN, {"nodes": 16}, 1), trials=200)[1] < 1


@pytest.mark.parametrize("decoder", ["linear", "auto", {"kind": "iht", "tau": 0.1}])
@pytest.mark.parametrize("radians", [2, 3])
def test_a_gain_that_has_vanished_leaves_the_offset(radians, decoder):
    scattered = study("matched", GAUSSIAN, {"nodes": 64}, 16, phase_error_std=radians)
    assert errors(scattered, decoder, trials=20)[1] < 1.1


def containers():
    layout, nodes = es.Layout(grid_positions((24, 24)), (24, 24)), 576
    basis, senders = es.make_basis("dct", layout), np.random.default_rng(0).permutation(nodes)
    cosines, chips = es.BasisRows(basis, 50), es.Rademacher(1, nodes, 50)
    points = [es.Points(part, nodes) for part in (senders[:100], senders[:50], senders[50:100])]
    return {
        "cosines and chips": [es.Stack([cosines, chips]), es.Stack([cosines.toarray(), chips])],
        "points": [points[0], es.Stack(points[1:]), es.Stack(points[1:], [2, -0.5])],
        "cosines": [
            es.BasisRows(basis, 100),
            es.Stack([cosines, es.BasisRows(basis, range(50, 100))]),
        ],
        "chips": [es.Walsh(1, nodes, 100), es.Stack([es.Walsh(1, nodes, 100)])],
    }


@pytest.mark.parametrize("name", list(containers()))
def test_the_same_rows_give_about_the_same_error_in_any_container(name):
    y, x = np.indices((24, 24))
    fields = [np.sin(x / 5) * np.cos(y / 4) + (x > 14), np.sin(x / 3 + y / 7)]
    fields += [np.tanh(np.hypot(x - 9, y - 12) - radius) for radius in (5, 8)]
    held = containers()[name]

    def error(rows, field):
        return np.mean((es.reconstruct(rows @ field, rows, shape=(24, 24)).field - field) ** 2)

    found = np.array([[error(r, f.ravel()) for f in fields] for r in [*held, held[0].toarray()]])
    typical = gmean(found, axis=1)
    assert typical.max() < 1.5 * typical.min()
    assert name != "cosines and chips" or found[:, 0].max() < 0.004


def test_a_small_network_that_is_heard_whole_is_denoised():
    network = {"nodes": 25, "sensor_noise_variance": 0.004}
    heard = study("tdma", {"kind": "spikes", "train": 0, "count": 1}, network, 1)
    assert errors(heard, trials=10)[1] < 0.5 * errors(heard, "linear", trials=10)[1]


@pytest.mark.parametrize("decibels", [-15, -5, 5])
def test_hearing_every_node_faintly_is_hardly_worse_than_the_offset(decibels):
    faint = study("points", GAUSSIAN | {"length": 1}, {"nodes": 16}, 16, decibels)
    assert errors(faint, trials=30)[1] < 1.1


@pytest.mark.parametrize("decoder", ["auto", "kriging"])
def test_a_lone_spike_among_point_samples_is_not_spread_into_a_bump(decoder):
    spikes = study("points", {"kind": "spikes", "train": 0, "count": 3}, {"nodes": 1024}, 100, 35)
    assert errors(spikes, decoder, trials=8)[1] < 1
