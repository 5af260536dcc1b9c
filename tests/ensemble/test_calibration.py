"""The transmit gain is calibrated in advance, and so tells nothing about a round."""

import os
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.ensemble.simulation import run_rounds
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.schemes.catalog import SCHEMES
from ensemble_sim.study.cases import Case
from ensemble_sim.study.trial import world_of
from tests.ensemble.worlds import Staged

BUDGET = 1e-3
NODES = 16


def bisection(nodes):
    def stages(seed, round_index, previous):
        suspects = np.arange(nodes)
        while len(suspects) > 1:
            half, other = np.array_split(suspects, 2)
            seen = yield es.Stage(np.isin(np.arange(nodes), half), feedback_bits=1)
            suspects = half if abs(seen.centered[-1]) > 2.5 else other
        yield es.Stage(np.arange(nodes) == suspects[0], feedback_bits=1)

    return Staged(stages)


def one_node(seed, briefing):
    return es.Points(np.full(briefing.slots, seed % NODES), NODES)


def some_nodes(seed, briefing):
    return np.random.default_rng(seed).random((briefing.slots, NODES)) < 0.3


def fixed_stages(seed, round_index, previous):
    yield es.Stage(np.arange(NODES) < 3)
    yield es.Stage(es.Points([4], NODES))
    yield es.Stage(es.Walsh(seed, NODES, 2), feedback_bits=2)


def follow(seed, round_index, previous):
    yield es.Stage(es.Points([0 if previous is None else previous.field.argmax()], NODES))


def stronger_half(uplink):
    return uplink.limits * (abs(uplink.gains) >= np.median(abs(uplink.gains)))


def load(scheme, field, snr_db=None, nodes=NODES, **changes):
    noise = 0.0 if snr_db is None else BUDGET / 10 ** (snr_db / 10)
    table = {
        "slots": 6,
        "field": field,
        "network": {"nodes": nodes},
        "channel": {"noise_power": noise},
    }
    scheme = scheme if isinstance(scheme, dict) else {"kind": scheme}
    return es.load(table | {"schemes": {"one": {"decoder": "linear"} | scheme}}).replace(changes)


BUMP = {"kind": "hotspots", "width": 30.0, "train": 40}
OWN = {
    "one node": one_node,
    "some nodes": some_nodes,
    "bisection": bisection(NODES),
    "fixed stages": Staged(fixed_stages),
    "follow": Staged(follow),
}
DIGITAL = ("tdma", "tree", "hybrid")
ANALOG = {kind: kind for kind in SCHEMES.places if kind not in DIGITAL} | OWN
ANALOG["weights"] = {"kind": "weights", "matrix": np.eye(NODES)[:6]}
CHANNELS = {
    "inversion": {},
    "pilots": {"channel.sync": "pilots", "channel.pilot_slots": 1, "channel.antennas": 2},
    "unaligned": {"channel.sync": "none", "channel.antennas": 2, "channel.fading": "rayleigh"},
    "declared": {"power.gain": "declared"},
    "optimal": {"power.control": "optimal", "channel.fading": "rayleigh", "channel.antennas": 2},
    "full": {"power.control": "full"},
    "own policy": {"power.control": stronger_half, "channel.fading": "rayleigh"},
}


def all_that_is_seen(world, plan):
    numbers = []
    for played in run_rounds(world, plan, 2, estimate_of=lambda one: decoded(one, world)):
        if seen := played.observation:
            samples = seen.centered / np.sqrt(seen.channel_noise_variance)
            noise = seen.sensor_noise_variance, seen.channel_noise_variance
            numbers += [samples, seen.projections.toarray(), *noise, seen.mean_square, seen.offset]
        numbers.append(played.metrics["channel_uses"])
    return numbers


def decoded(played, world):
    offset = world.knowledge.side_information.offset
    return decode_round(
        lambda seen: seen.projections.T @ seen.centered, played.observation, 0, offset, None
    )


@pytest.mark.usefixtures("quick_calibration")
@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("name", ANALOG)
def test_nothing_is_learned_through_a_drowned_channel(name, channel):
    """Swap the field for another draw of its family, and all that is observed stays the same."""
    scenario = load(ANALOG[name], BUMP, -100, rounds=2, **CHANNELS[channel])
    case = Case.of(scenario, "one")
    world, other = world_of(case, 0), world_of(case, 1)
    assert not np.allclose(next(world.snapshots()), next(other.snapshots()))
    swapped = replace(other, streams=world.streams)
    first, second = (
        all_that_is_seen(one, scenario.schemes["one"].plan(one.knowledge.briefing))
        for one in (world, swapped)
    )
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-2)


@pytest.mark.usefixtures("quick_calibration")
@pytest.mark.parametrize("control", ["inversion", "full"])
@pytest.mark.parametrize("scheme", ["points", one_node])
def test_the_gain_does_not_follow_the_nodes_that_are_picked_on_a_fixed_field(scheme, control):
    scenario = load(scheme, "heavisine", 0, rounds=8, slots=1, **{"power.control": control})
    seen = [played.observation for played in es.simulate_rounds(scenario)]
    assert len({one.projections.sampled_nodes[0] for one in seen}) > 2
    gains = [one.with_unit_samples().channel_noise_variance for one in seen]
    np.testing.assert_allclose(np.ravel(gains), np.ravel(gains)[0])


def found_and_radiated(snr_db, count):
    field, noise = (
        {"kind": "spikes", "count": 1, "train": 0},
        {"network.sensor_noise_variance": 1e-6},
    )
    scenario = load(bisection(NODES), field, snr_db, rounds=count, **noise)
    scenario = scenario.replace({"schemes.one.decoder": lambda seen: seen.offset})
    rounds = list(es.simulate_rounds(scenario))
    found = [one.observation.projections.toarray()[-1] @ one.truth > 0 for one in rounds]
    return np.mean(found), np.mean([one.metrics["radiated_power"] for one in rounds]) / BUDGET


def test_a_bisection_finds_its_spike_by_chance_alone_at_a_low_snr(quick_calibration):
    assert found_and_radiated(-20, 120)[0] < 0.15  # chance is 1 in 16


def test_at_a_high_snr_it_finds_it_and_radiates_the_budget(monkeypatch):
    monkeypatch.setattr("ensemble_sim.study.calibration.MOST_DRAWS", 120)
    found, radiated = found_and_radiated(17, 120)
    assert found > 0.95
    assert radiated == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("scheme", [one_node, some_nodes])
def test_a_users_random_weights_radiate_the_budget_on_average(scheme):
    scenario = load(scheme, "heavisine", rounds=600, **{"channel.path_loss_exponent": 1.0})
    shares = [one.metrics["radiated_power"] / BUDGET for one in es.simulate_rounds(scenario)]
    assert np.std(shares) > 0.1
    assert np.mean(shares) == pytest.approx(1, abs=0.1)


def test_a_load_too_rare_to_be_drawn_does_not_set_the_gain_free(quick_calibration):
    def blind(seed, round_index, previous):
        yield es.Stage(es.Points([seed % 4096], 4096))

    field = {"kind": "spikes", "count": 1, "train": 0}
    scenario = load(Staged(blind), field, 0, 4096, **{"network.sensor_noise_variance": 1e-9})
    seen = es.simulate(scenario).observation
    assert seen.channel_noise_variance >= seen.mean_square[0]  # no louder than the declared gain


def test_a_trial_alone_has_the_factors_of_a_run():
    scenario = load(some_nodes, "heavisine", 0, trials=4)
    last = es.run(scenario, workers=1).trials["radiated_power"].iloc[-1]
    assert es.simulate(scenario, trial=3).metrics["radiated_power"] == last


def test_an_edited_scheme_is_calibrated_again():
    def unseen(seed, briefing):
        return es.Points([int(os.environ["PICKED_NODE"])] * 6, NODES)

    scenario = load(unseen, "heavisine")
    with pytest.MonkeyPatch.context() as patch:
        for node in ("2", "9"):  # a change that no digest of the code can see
            patch.setenv("PICKED_NODE", node)
            assert es.simulate(scenario).metrics["radiated_power"] == pytest.approx(BUDGET)


def test_a_scheme_that_fails_on_some_draws_fails_only_those_trials():
    def fragile(seed, briefing):
        assert seed % 4
        return es.Walsh(seed, NODES, 6)

    failed = es.run(load(fragile, "heavisine", trials=20), workers=1).trials["error"] != ""
    assert 0 < failed.sum() < 12


@pytest.mark.parametrize(
    ("field", "is_refused"),
    [
        ({"kind": "front", "velocity": 0.1}, True),
        (
            {"values": np.random.default_rng(0).random((3, NODES)), "shape": [NODES], "train": 0},
            True,
        ),
        ({"kind": "front", "velocity": 0.1, "offset": 0.0}, False),
        ({"kind": "gaussian", "train": 0}, False),
    ],
)
@pytest.mark.parametrize("asks", [{"schemes.one.kind": "mean"}, {"metrics": ["mse_of_mean"]}])
def test_an_offset_from_the_scored_rounds_may_not_give_the_mean_away(field, is_refused, asks):
    scenario = load("walsh", field, rounds=3, **asks)
    with pytest.raises(es.InputError, match=r"field\.offset") if is_refused else nullcontext():
        assert es.simulate(scenario).observation
