"""Quadrature, combining, beams and unaligned nodes, against exact values and measured errors."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, linalg, stats
from scipy.sparse.linalg import lsqr

import ensemble_sim as es
from ensemble_sim.core.operators.at_antennas import AtAntennas
from ensemble_sim.core.operators.paired import paired
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.core.operators.sparse_rows import SparseRows
from ensemble_sim.radio.alignment import best_budget
from ensemble_sim.radio.beam import best_beam
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.propagation import inversion
from ensemble_sim.recovery.auto import Auto
from ensemble_sim.recovery.steps import reduce
from ensemble_sim.study.cases import Case
from ensemble_sim.study.trial import world_of
from tests.ensemble.worlds import POWER, Staged, gaussian_field, make_world, play, play_one

RAYLEIGH = {"fading": "rayleigh"}
PATH_LOSS = {"path_loss_db": 40.0, "path_loss_exponent": 2.4}
AROUND = np.random.default_rng(0).uniform(-30, 50, (64, 2))
CELLS = {"kind": "cells", "cells": 8}
SENDERS = {"kind": "points", "senders": 3}


def load(scheme, channel, field="terrain", **top):
    table = {"slots": 8, "field": field, "network": {"grid": [6, 6]}, "channel": channel}
    return es.load(table | {"schemes": {"one": scheme}} | top)


def least_mse(seen):
    """What the best linear decoder expects, for independent readings of unit variance."""
    rows, noise = seen.projections.toarray(), seen.noise.covariance(seen.projections)
    return 1 - np.trace(rows.T @ np.linalg.solve(rows @ rows.T + noise, rows)) / rows.shape[1]


@pytest.mark.parametrize(
    ("quadrature", "std", "mse"),
    [(False, 0.0, 0.2), (True, 0.0, 0.2), (False, 0.3, 0.2173), (True, 0.3, 0.2689)],
)
def test_sixteen_hadamard_rows(quadrature, std, mse):
    slots, rows = 8 if quadrature else 16, Dense(linalg.hadamard(16) / 4)
    channel = {"quadrature": quadrature, "phase_error_std": std, "noise_power": POWER * slots / 64}
    rounds = play(make_world(16, slots, **channel), es.Plan(lambda *_: rows), 400)
    assert least_mse(rounds[0].observation) == pytest.approx(mse, abs=5e-5)
    errors = [(1 - mse) * rows.backward(r.observation.centered) - r.truth for r in rounds]
    assert np.mean(np.square(errors)) == pytest.approx(mse, rel=0.06)


@pytest.mark.parametrize("scheme", ["rademacher", "cells", "matched", "points"])
def test_complex_slots_equal_twice_as_many_real_ones_at_half_the_power(scheme):
    both = es.simulate(load(scheme, {"noise_power": 1e-5, "quadrature": True}))
    real = es.simulate(load(scheme, {"noise_power": 1e-5}, slots=16, power={"total": POWER / 2}))
    np.testing.assert_allclose(both.received.view(float), real.received, atol=1e-12)
    np.testing.assert_allclose(both.reconstruct().field, real.reconstruct().field, rtol=1e-4)
    assert both.metrics["energy"] == pytest.approx(real.metrics["energy"])
    assert both.metrics["latency"] == pytest.approx(real.metrics["latency"] / 2)


def test_a_scheme_overrides_quadrature_either_way():
    for own in (True, False):
        played = es.simulate(load({"kind": "walsh", "quadrature": own}, {"quadrature": not own}))
        assert len(played.observation.centered) == 8 * (1 + own)


def chips_then_points(seed, round_index, previous):
    yield es.Stage(es.Walsh(seed, 36, 3))
    yield es.Stage(es.Points(np.arange(5), 36))


@pytest.mark.parametrize(
    ("channel", "shape", "rows"),
    [
        ({"quadrature": True}, (5,), 8),
        ({"antennas": 4}, (8,), 8),
        ({"antennas": 4, "sync": "none"}, (8, 4), 3 * 8 + 5),
        ({"antennas": 4, "sync": "none", "quadrature": True}, (5, 4), 5 * 8),
    ],
)
def test_stages_of_odd_lengths_and_of_both_kinds(channel, shape, rows):
    played = es.simulate(load(Staged(chips_then_points), channel, power={"gain": "declared"}))
    seen = played.observation
    assert (played.received.shape, len(seen.centered)) == (shape, rows)
    np.testing.assert_allclose(seen.samples, seen.projections @ played.readings, rtol=1e-9)


def test_the_beams_of_four_orthogonal_channels():
    fades = np.diag([1.0, 2, 3, 4])
    assert np.sum(abs(best_beam(fades).conj() @ fades) ** -2) == pytest.approx(4.3403, abs=5e-5)
    least = np.min(abs(best_beam(fades, each_limited=True).conj() @ fades) ** 2)
    assert least == pytest.approx(0.70244, abs=1e-5)


def test_the_beam_evens_out_unequal_losses_under_limits():
    """Nodes at these bearings have orthogonal direct paths to four antennas."""
    sines, distances = np.array([-0.5, 0.0, 0.5]), np.array([2.0, 3.0, 5.0])
    positions = np.column_stack([np.sqrt(1 - sines**2), sines]) * distances[:, None]
    channel = {"antennas": 4, "path_loss_exponent": 2.0, "power": {"control": "full"}}
    played = play_one(make_world(field=np.ones(3), positions=positions, **channel), "mean")
    direct = np.exp(1j * np.pi * np.outer(np.arange(4), sines)) / distances
    np.testing.assert_allclose(played.gains, direct, atol=1e-12)
    each = np.sqrt(POWER / 3 * 4 / np.sum(distances**2))
    assert played.received[0] == pytest.approx(3 * each, rel=1e-4)


@pytest.mark.parametrize(("antennas", "mse"), [(1, 0.3352), (4, 0.0746), (16, 0.0164)])
def test_one_reading_at_full_power(antennas, mse):
    exact = stats.gamma(antennas).expect(lambda gain: 1 / (1 + 4 * gain))
    assert exact == pytest.approx(mse, abs=5e-5)
    channel = {"antennas": antennas, "noise_power": POWER / 4, "power": {"control": "full"}}
    rounds = play(make_world(1, 1, **RAYLEIGH, **channel), "points", 500)
    errors = np.array([least_mse(played.observation) for played in rounds])
    gains = np.array([np.sum(abs(played.gains) ** 2) for played in rounds])
    np.testing.assert_allclose(errors, 1 / (1 + 4 * gains))
    assert abs(errors.mean() - mse) < 3 * stats.sem(errors)


@pytest.mark.parametrize(("factor", "cutoff"), [(0.0, 0.0), (0.0, 2.0), (3.0, 2.0), (300.0, 0.01)])
def test_the_mean_cost_of_maximum_ratio_combining(factor, cutoff):
    channel = Channel(fading="rician", rician_factor=factor, fading_cutoff=cutoff, antennas=3)
    gain = stats.ncx2(6, 6 * factor, scale=1 / (2 * factor + 2))
    power = integrate.quad(lambda g: gain.pdf(g) / g, cutoff, 60, points=[3])[0]
    assert inversion(channel)[:2] == pytest.approx((gain.sf(cutoff), power))


@pytest.mark.parametrize(
    ("scheme", "channel"),
    [
        ("walsh", RAYLEIGH | {"antennas": 2}),
        ("walsh", {"antennas": 5, "sync": "pilots"} | PATH_LOSS),
        ("cells", {"antennas": 3, "fading": "rician", "quadrature": True} | PATH_LOSS),
        ("points", RAYLEIGH | {"antennas": 4} | PATH_LOSS),
        ("cells", RAYLEIGH | {"antennas": 4, "sync": "none", "coherence_rounds": 9} | PATH_LOSS),
        (SENDERS, RAYLEIGH | {"antennas": 4, "sync": "none", "coherence_rounds": 9}),
    ],
)
def test_the_budget_is_radiated(scheme, channel):
    world = make_world(64, 8, positions=AROUND, noise_power=1e-10, **channel)
    powers = [played.metrics["radiated_power"] for played in play(world, scheme, 400)]
    assert np.mean(powers) == pytest.approx(POWER, rel=0.05)


@pytest.mark.parametrize("senders", [slice(16), slice(48, 64)], ids=["near", "far"])
def test_so_it_is_by_a_few_nodes_that_the_beam_favors_or_neglects(senders):
    positions = AROUND[np.argsort(np.hypot(*AROUND.T))]
    rows = Dense(np.eye(64)[senders].sum(axis=0, keepdims=True))
    channel = PATH_LOSS | {"fading": "rician", "antennas": 16}
    world = make_world(1, 1, field=np.ones(64), positions=positions, **channel)
    rounds = play(world, es.Plan(lambda *_: rows), 300)
    assert np.mean([one.metrics["radiated_power"] for one in rounds]) == pytest.approx(POWER, 0.05)


@pytest.mark.parametrize("kind", ["uca", "weights"])
def test_so_it_is_by_downloaded_weights(kind):
    """Each node's power is taken at its mean over the readings, so that only the fades vary."""
    one_side = np.random.default_rng(0).normal(size=(4, 36)) * (np.arange(36) % 6 < 2)
    scheme = {"kind": kind} | ({"matrix": one_side} if kind == "weights" else {})
    channel = PATH_LOSS | {"fading": "rician", "antennas": 8, "noise_power": 1e-13}
    scenario = load(scheme, channel, {"kind": "gaussian", "train": 40}, slots=4)
    world = world_of(Case.of(scenario, "one"), 0)
    usual = world.knowledge.side_information.offset + np.sqrt(world.true_mean_square)
    plan = scenario.schemes["one"].plan(world.knowledge.briefing)
    rounds = play(replace(world, snapshots=lambda: itertools.repeat(usual)), plan, 200)
    assert np.mean([one.metrics["radiated_power"] for one in rounds]) == pytest.approx(POWER, 0.05)


UNALIGNED = RAYLEIGH | {"sync": "none", "antennas": 3, "noise_power": 1e-6}


@pytest.mark.parametrize(
    ("scheme", "channel"),
    [
        ("walsh", {"quadrature": True, "phase_error_std": 0.5, "timing_error": 0.2}),
        ("walsh", {"quadrature": True, "sync": "pilots", "noise_power": 1e-5, "pilot_slots": 2}),
        ("points", {"quadrature": True, "phase_error_std": 0.5}),
        ("walsh", {"quadrature": True, "adc_bits": 4}),
        ("walsh", RAYLEIGH | {"antennas": 4, "estimation_error": 0.1}),
        ("points", RAYLEIGH | {"antennas": 4, "estimation_error": 0.1}),
        ("walsh", UNALIGNED),
        ("walsh", UNALIGNED | {"quadrature": True, "phase_error_std": 0.5, "timing_error": 0.2}),
        ("rademacher", UNALIGNED | {"beacon_miss_probability": 0.2, "missed_beacon": "stale"}),
        (SENDERS, UNALIGNED | {"fading": "rician", "adc_bits": 4}),
    ],
)
def test_the_noise_that_the_decoder_is_told_of_is_what_it_gets(scheme, channel):
    told = measured = 0.0
    for played in play(make_world(64, 16, positions=AROUND, **channel), scheme, 100):
        seen = played.observation
        told += np.trace(seen.noise.covariance(seen.projections))
        measured += np.sum((seen.centered - seen.projections @ played.truth) ** 2)
    assert measured == pytest.approx(told, rel=0.12)


@pytest.mark.parametrize("senders", [slice(16), slice(48, 64)], ids=["near", "far"])
def test_the_receiver_knows_whom_a_beam_leaves_silent_more_often(senders):
    positions, rows = AROUND[np.argsort(np.hypot(*AROUND.T))], Dense(np.eye(64)[senders])
    channel = PATH_LOSS | RAYLEIGH | {"antennas": 4, "fading_cutoff": 0.3}
    world = make_world(slots=16, field=np.ones(64), positions=positions, **channel)
    seen = [played.observation for played in play(world, es.Plan(lambda *_: rows), 200)]
    samples = np.array([one.centered for one in seen])
    assert samples.mean() == pytest.approx(1, abs=0.02)
    assert samples.var() == pytest.approx(seen[0].noise.by_sample(rows).mean(), rel=0.25)


@pytest.mark.parametrize("quadrature", [False, True])
def test_silent_nodes_among_a_few_senders_are_left_out_of_the_rows(quadrature):
    channel = UNALIGNED | {"antennas": 6, "noise_power": 1e-10, "beacon_miss_probability": 0.3}
    world = make_world(field=np.sign(gaussian_field(64)), slots=8, quadrature=quadrature, **channel)
    for played in play(world, SENDERS, 5):
        seen = played.observation
        in_rows = np.count_nonzero(seen.projections.column_energy())
        assert in_rows == played.metrics["transmissions"] < 24 * (1 + quadrature)
        misfit = seen.centered - seen.projections @ played.truth
        assert np.mean(misfit**2) < 1e-4 * np.mean(seen.centered**2)


def test_a_cell_sends_one_pilot_and_what_differs_within_it_counts_as_noise():
    """The noise that matters is that along the cells' rows, since it passes for their means."""
    field = np.repeat(gaussian_field(8), 8) + 0.5 * gaussian_field(64, seed=1)
    told = measured = 0.0
    for played in play(make_world(field=field, slots=16, **UNALIGNED), CELLS, 100):
        seen = played.observation
        along = linalg.orth(seen.projections.toarray())
        told += np.trace(along.T @ seen.noise.covariance(seen.projections) @ along)
        measured += np.sum(((seen.centered - seen.projections @ played.truth) @ along) ** 2)
    assert measured == pytest.approx(told, rel=0.15)
    assert played.metrics["channel_uses"] == 16 + 8


@pytest.mark.parametrize("field", ["blocks", {"kind": "gaussian", "train": 0}])
def test_many_small_cells_decode_almost_as_well_as_with_their_true_noise(field):
    """They leave no spare rows that could measure what differs within them."""
    channel = UNALIGNED | {"antennas": 4, "coherence_rounds": 1000}
    scenario, errors = load("cells", channel, field, slots=16, network={"nodes": 4096}), []
    for trial in range(3):
        played = es.simulate(scenario, trial=trial)
        seen = played.observation
        true = np.mean((seen.samples - seen.projections @ played.truth) ** 2)
        estimates = map(Auto(), (seen, replace(seen, channel_noise_variance=true)))
        errors.append([np.mean((one.field - played.truth) ** 2) for one in estimates])
    told, best = np.mean(errors, axis=0)
    assert told < 1.35 * best


@pytest.mark.parametrize("channel", [{"quadrature": True}, RAYLEIGH | {"antennas": 4}])
def test_pilot_slots_count_the_nodes_that_sent(channel):
    missing = {"beacon_miss_probability": 0.5, "pilot_slots": 3}
    played = play_one(make_world(field=np.ones(64), slots=2, **missing, **channel), "mean")
    seen = played.observation
    np.testing.assert_allclose(seen.centered, seen.projections @ played.truth)
    assert played.metrics["channel_uses"] == 2 + 3
    assert played.metrics["transmissions"] < 48


def test_more_antennas_tell_more_cells_apart():
    def cells(antennas):
        played = es.simulate(load("cells", {"sync": "none", "antennas": antennas}, slots=2))
        return played.observation.projections.shared_by_cells.partition.size

    assert cells(1) == 4 < 3 * 4 <= cells(4)


def test_each_sender_pays_for_one_pilot_in_a_coherence_time():
    for rounds, pilots in ((1, 12), (4, 12), (32, 2)):  # 12 of the 64 nodes send in a round
        world = make_world(64, 4, **UNALIGNED, coherence_rounds=rounds)
        assert play_one(world, SENDERS).metrics["channel_uses"] == 4 + pilots


def test_nodes_that_are_switched_on_within_a_coherence_time_are_measured_then():
    def late(ensemble):
        ensemble.switch_off(slice(32))
        yield ensemble.until_slot(32, round=0)
        ensemble.switch_on(slice(32))

    world = make_world(**UNALIGNED | {"noise_power": 0.0, "coherence_rounds": 10})
    for played in play(world, "walsh", 2, processes=[late]):
        seen = played.observation
        np.testing.assert_allclose(seen.centered, seen.projections @ played.truth, atol=1e-9)
    assert seen.projections.column_energy().all()


def test_the_samples_are_the_gains_times_what_was_sent():
    played = play_one(make_world(**UNALIGNED | PATH_LOSS | {"noise_power": 0.0}), "mean")
    sums = played.gains @ (played.truth * np.arange(1, 65) ** 1.2)
    np.testing.assert_allclose(played.received[0] / sums, abs(played.received[0, 0] / sums[0]))


def test_sixteen_antennas_find_eight_spikes_in_sixteen_slots():
    assert best_budget(100, 100 * 16 * 128 / 1024, "unaligned").share == pytest.approx(0.415, 2e-3)
    channel = RAYLEIGH | {"sync": "none", "noise_power": POWER / 100, "coherence_rounds": 128}
    field = {"kind": "spikes", "count": 8, "train": 0}
    scenario = load("rademacher", channel, field, slots=16, network={"nodes": 1024}, trials=3)
    errors = es.run(scenario.replace({"sweep": {"channel.antennas": [1, 16]}}), workers=1).trials
    one, sixteen = errors.groupby("channel.antennas").nmse.mean()
    assert one > 0.5 > 0.02 > sixteen


def test_nodes_in_one_direction_are_decoded_with_no_matrix(monkeypatch):
    """From 1 km away, all the antennas hear nearly the same sums."""
    channel = {"sync": "none", "antennas": 16, "noise_power": 1e-5, "coherence_rounds": 1000}
    network = {"nodes": 1024, "fusion_center": [-1000, 50]}
    field = {"kind": "spikes", "count": 5, "train": 0}
    monkeypatch.setattr(AtAntennas, "toarray", lambda *_: pytest.fail("the rows were written out"))
    played = es.simulate(load("rademacher", channel, field, slots=20, network=network))
    assert np.mean((played.reconstruct().field - played.truth) ** 2) < 0.01 * played.truth.var()


@pytest.mark.parametrize("quadrature", [False, True])
def test_senders_are_separated_as_least_squares_would(quadrature):
    channel = UNALIGNED | {"antennas": 8, "quadrature": quadrature}
    seen = es.simulate(load(SENDERS, channel, slots=4)).observation
    points = reduce(seen).observation
    weights = np.full(len(seen.centered), seen.noise.by_slot) ** -0.5
    rows = seen.projections.toarray()[:, points.projections.sampled_nodes] * weights[:, None]
    assert rows.shape[1] == 12 * (1 + quadrature)
    np.testing.assert_allclose(points.centered, np.linalg.lstsq(rows, seen.centered * weights)[0])
    np.testing.assert_allclose(points.noise.by_slot, np.diag(np.linalg.inv(rows.T @ rows)))


def least_squares(seen):
    return seen.offset + lsqr(seen.projections, seen.centered, atol=1e-9, btol=1e-9)[0]


@pytest.mark.parametrize("decoder", ["auto", "amp", "wiener", "kalman", least_squares])
def test_any_decoder_recovers_36_nodes_from_four_slots_at_eight_antennas(decoder):
    field = {"kind": "gaussian", "train": 0 if decoder == "auto" else 60}
    channel = RAYLEIGH | {"sync": "none", "antennas": 8, "noise_power": 1e-10}
    played = es.simulate(load({"kind": "walsh", "decoder": decoder}, channel, field, slots=4))
    np.testing.assert_allclose(played.reconstruct().field, played.truth, atol=0.02)


@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        es.Rademacher(1, 9, 5),
        es.Points([3, 3, 0], 9),
        SparseRows.of_senders(np.eye(4, dtype=int), 9),
    ],
)
def test_the_rows_at_the_antennas_are_those_of_the_written_out_matrix(rows, is_paired):
    rng, weights = np.random.default_rng(0), rows.toarray()
    gains = rng.normal(size=(3, 18)).view(complex)
    if is_paired:
        weights = np.vstack([weights, np.zeros((len(weights) % 2, 9))])
        weights = weights[::2] + 1j * weights[1::2]
    matrix = np.array([part(w * g) for w in weights for g in gains for part in (np.real, np.imag)])
    operator = AtAntennas(paired(rows) if is_paired else rows, gains, is_paired)
    values, samples = rng.normal(size=9), rng.normal(size=len(matrix))
    np.testing.assert_allclose(operator.toarray(3, 10), matrix[3:10], atol=1e-12)
    np.testing.assert_allclose(operator @ values, matrix @ values, atol=1e-12)
    np.testing.assert_allclose(operator.T @ samples, samples @ matrix, atol=1e-12)
    np.testing.assert_allclose(operator.column_energy(), np.sum(matrix**2, axis=0))
    variances = np.stack([operator.row_variance(values**2), matrix**2 @ values**2])
    np.testing.assert_allclose(*variances.reshape(2, -1, 1 + is_paired).sum(axis=2))
    assert operator.backward(operator.forward(values.astype("f"))).dtype == "f"


@pytest.mark.parametrize("kind", ["tdma", "tree", "hybrid"])
def test_packets_take_half_the_time_in_quadrature_and_gain_on_the_last_hop(kind):
    scheme = {"kind": kind, "code_rate": 1.0, "link_range": 1e3 if kind == "tdma" else 25.0}
    channel = PATH_LOSS | {"noise_power": 1e-13}
    plain, both, four = (
        es.simulate(load(scheme, channel | change, network={"positions": AROUND}))
        for change in ({}, {"quadrature": True}, {"antennas": 4})
    )
    np.testing.assert_allclose(both.node_energy, plain.node_energy)
    assert both.metrics["latency"] == pytest.approx(plain.metrics["latency"] / 2)
    leaves = (four.parents == plain.parents) & ~np.isin(range(64), [four.parents, plain.parents])
    gains = (plain.node_energy / four.node_energy)[leaves]
    np.testing.assert_allclose(gains, np.where(plain.parents[leaves] == -1, 4, 1))
    assert np.sum(four.parents == -1) >= np.sum(plain.parents == -1) + (kind != "tdma")
    assert four.metrics["energy"] < plain.metrics["energy"]


def test_antennas_lose_packets_as_seldom_as_the_sum_of_their_fades_says():
    scheme = {"kind": "tdma", "code_rate": 0.5, "coding_gap_db": 0.0, "retries": 0}
    world = make_world(4000, noise_power=2 * POWER, antennas=3, **RAYLEIGH)
    lost = play_one(world, scheme).metrics["lost_readings"]
    assert lost / 4000 == pytest.approx(stats.gamma(3).cdf(2), abs=0.02)


@pytest.mark.parametrize(
    ("scheme", "changes", "message"),
    [
        ("walsh", {"quadrature": True, "linewidth": 1.0}, "linewidth.*channel.quadrature = true"),
        ({"kind": "walsh", "sync": "none"}, {"frequency_offset_std": 1.0}, 'std.* sync = "none"'),
        ("walsh", {"sync": "none", "pilot_slots": 1}, "pilot_slots.*channel.sync"),
        ("walsh", {"sync": "none", "estimation_error": 0.1}, "estimation_error.*channel.sync"),
        ({"kind": "walsh", "control": "full"}, {"sync": "none"}, 'sync = "none" needs control'),
        (SENDERS, {"antennas": 4}, 'senders.*needs sync = "none"'),
        (SENDERS | {"senders": 37}, {"sync": "none"}, "more than the 36 nodes"),
        (SENDERS | {"decoder": "kriging"}, {"sync": "none"}, "point samples"),
    ],
)
def test_what_is_not_modeled_is_refused_before_the_run(scheme, changes, message):
    with pytest.raises(es.InputError, match=message):
        es.run(load(scheme, changes), workers=1)


@pytest.mark.parametrize("antennas", [1, 4, 64])
def test_no_more_than_all_nodes_send_on_a_nearly_steady_link(antennas):
    channel = Channel(fading="rician", rician_factor=1e4, antennas=antennas)
    assert 1 - 1e-12 < inversion(channel).active_share <= 1
