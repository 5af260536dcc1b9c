"""Rounds with feedback, and what the engine asks of a user's scheme."""

import numpy as np
import pytest

import ensemble_sim as es
from analysis.studies.distilled_sensing import STUDY
from ensemble_sim.ensemble.analog.stale import Missed
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.power import Calibration, Factor
from ensemble_sim.schemes.own import as_scheme
from tests.ensemble.staged_oracle import staged_round
from tests.ensemble.worlds import Staged, make_world, play_one

pytestmark = pytest.mark.usefixtures("quick_calibration")
BLOCKS = {"field": "blocks", "network": {"nodes": 64}, "slots": 16, "trials": 2}


def load(scheme, decoder="linear", **changes):
    return es.load({**BLOCKS, "schemes": {"own": {"kind": scheme, "decoder": decoder}}, **changes})


PROCEDURES = {
    "inversion": {"pilot_slots": 2},
    "optimal": {"power": {"control": "optimal"}, "pilot_slots": 1},
    "full": {"power": {"control": "full"}},
    "pilots": {"sync": "pilots", "pilot_slots": 1},
    "none": {"sync": "none"},
}


@pytest.mark.parametrize("quadrature", [False, True])
@pytest.mark.parametrize("antennas", [1, 3])
@pytest.mark.parametrize("procedure", PROCEDURES)
def test_the_engine_equals_a_process_for_each_node(procedure, antennas, quadrature):
    radio = {"receive_power": 2e-4, "transmit_power": 3e-5, "sleep_power": 1e-5, "beacon_bits": 3}
    channel = {"fading": "rayleigh", "fading_cutoff": 0.4, "path_loss_exponent": 1.5}
    channel |= {"phase_error_std": 0.3, "beacon_miss_probability": 0.2, "noise_power": 1e-8}
    channel |= {"antennas": antennas, "quadrature": quadrature} | PROCEDURES[procedure]
    factors, shared_slots = [1.5, 0.5, 4.0], 11
    calibration = Calibration([Factor(level, level) for level in factors], shared_slots)
    world = make_world(21, 20, radio=radio, calibration=calibration, **channel)
    first, left, right = np.random.default_rng(0).normal(size=(3, 5, 21))
    left[:, 10:] = right[:, :10] = 0

    def choose(number, sample):
        if number == 1:
            return (left if sample > 0 else right), 5
        return {0: (first, 0), 2: (2 * np.eye(21)[::3], 0)}.get(number)

    def stages(seed, round_index, previous):
        seen = yield es.Stage(*choose(0, None))
        for number in (1, 2):
            yield es.Stage(*choose(number, seen.centered[0]))

    played = play_one(world, as_scheme(Staged(stages)).plan(world.knowledge.briefing))
    expected, slots = staged_round(world, choose, factors, shared_slots)
    ends = np.cumsum([len(samples) for samples in expected.received])
    assert len(played.received) == ends[-1] == (10 if quadrature else 17)
    for ours, theirs in zip(np.split(played.received, ends[:-1]), expected.received, strict=True):
        kept = ours if ours.ndim == theirs.ndim else ours[:, 0]  # a lone sender's, once combined
        np.testing.assert_allclose(kept, theirs, atol=1e-5 * abs(theirs).max())
    np.testing.assert_allclose(played.node_energy, expected.node_energy, rtol=1e-5)
    assert played.metrics["channel_uses"] == slots


@pytest.mark.parametrize("trial", range(4))
def test_a_noiseless_bisection_finds_one_spike_in_log_n_slots(trial):
    def bisect(seed, round_index, previous):
        suspects = np.arange(256)
        while len(suspects) > 1:
            half, other = np.split(suspects, 2)
            seen = yield es.Stage(np.isin(np.arange(256), half), feedback_bits=1)
            suspects = half if seen.centered[-1] else other
        found.append(suspects[0])

    found, field = [], {"kind": "spikes", "count": 1, "train": 0}
    scenario = load(
        Staged(bisect), field=field, network={"nodes": 256}, slots=8, power={"gain": "declared"}
    )
    played = es.simulate(scenario, trial=trial, trace=True)
    assert found == [played.truth.argmax()]
    assert len(played.received) == 8
    assert [event.name for event in played.trace].count("feedback") == 8


def test_one_stage_is_a_plan_of_fixed_weights():
    def one(seed, round_index, previous):
        yield es.Stage(es.Rademacher(seed, 64, 16))

    channel = {"noise_power": 1e-5, "fading": "rician", "phase_error_std": 0.2, "pilot_slots": 1}
    staged, fixed = (es.simulate(load(s, channel=channel)) for s in (Staged(one), "rademacher"))
    assert np.array_equal(staged.received, fixed.received)
    assert staged.metrics == fixed.metrics


def test_a_stage_that_aims_at_the_loudest_nodes_still_radiates_the_budget():
    def focus(seed, round_index, previous):
        seen = yield es.Stage(es.Walsh(seed, 64, 64))
        loudest = np.argsort(-abs(seen.projections.T @ seen.centered))[:4]
        yield es.Stage(es.Points(loudest, 64), feedback_bits=24)

    field = {"kind": "spikes", "count": 4, "train": 0}
    played = es.simulate(load(Staged(focus), field=field, slots=68))
    assert played.metrics["radiated_power"] == pytest.approx(1e-3)
    seen = played.observation
    np.testing.assert_allclose(seen.samples, seen.projections @ played.truth, atol=1e-12)


def test_the_previous_estimate_steers_the_next_round_alike_in_a_run_and_by_hand():
    def follow(seed, round_index, previous):
        start = 0 if previous is None else int(abs(previous.field).argmax())
        yield es.Stage(es.Points((start + np.arange(8)) % 64, 64), feedback_bits=6)

    scenario = load(Staged(follow), rounds=4)
    rounds = list(es.simulate_rounds(scenario))
    assert len({played.observation.projections.indices[0] for played in rounds}) > 1
    by_hand = [np.mean((played.reconstruct().field - played.truth) ** 2) for played in rounds]
    np.testing.assert_allclose(es.run(scenario, workers=1).rounds["mse"][:4], by_hand)


def test_stages_work_with_the_default_decoder_and_training():
    def two(seed, round_index, previous):
        yield es.Stage(es.Rademacher(seed, 64, 8))
        yield es.Stage(es.Points(np.arange(8) * 8 + round_index, 64), feedback_bits=8)

    scenario = load(Staged(two), "auto", field={"kind": "gaussian", "train": 100}, rounds=3)
    assert (es.run(scenario, workers=1).trials["nmse"] < 0.7).all()


def test_a_round_may_have_hundreds_of_stages():
    def many(seed, round_index, previous):
        for number in range(300):
            yield es.Stage(es.Rademacher(number, 64, 1))

    played = es.simulate(load(Staged(many), slots=300, power={"gain": "declared"}))
    np.testing.assert_allclose(played.reconstruct().field, played.truth, atol=1e-4)


def yields(*stages):
    return lambda seed, round_index, previous: (stage for stage in stages)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (yields(es.Stage(np.ones((9, 64))), es.Stage(np.ones((8, 64)))), "17 slots or more"),
        (yields(), "at least one es.Stage"),
        (yields(np.ones((2, 64))), "must yield es.Stage"),
        (yields(es.Stage(np.ones((2, 63)))), "a column for each of 64 nodes"),
        (lambda *_: es.Stage(np.ones((2, 64))), "must be a generator function"),
    ],
)
def test_wrong_stages_are_explained(stages, message):
    with pytest.raises(es.InputError, match=message):
        es.simulate(load(Staged(stages)))


def test_a_users_weights_are_asked_for_only_with_each_rounds_own_seed():
    def chips(seed, briefing):
        asked.append(seed)
        return es.Rademacher(seed, 64, 16)

    asked, channel = [], {"beacon_miss_probability": 0.3, "missed_beacon": "stale"}
    options = {"rounds": 12, "channel": channel, "radio": {"preset": "cc2420"}}
    own = list(es.simulate_rounds(load(chips, **options)))
    seeds = [Streams(0).word("beacon", index) for index in range(12)]
    assert asked[-12:] == seeds
    assert not set(asked[:-12]) & set(seeds)  # the calibration has seeds of its own
    # Once every node has heard a beacon, stale nodes send as they do in the built-in scheme.
    built_in = list(es.simulate_rounds(load("rademacher", **options)))
    np.testing.assert_allclose(own[-1].observation.centered, built_in[-1].observation.centered)


def test_a_users_fixed_weights_are_not_hurt_by_stale_seeds():
    matrix = np.random.default_rng(0).normal(size=(16, 64))
    channel = {"beacon_miss_probability": 0.3, "missed_beacon": "stale"}
    *_, last = es.simulate_rounds(load(lambda *_: matrix, rounds=3, channel=channel))
    np.testing.assert_allclose(last.observation.samples, matrix @ last.truth)


def test_the_study_of_distilled_sensing_pays_for_its_feedback():
    results = es.run(STUDY.replace({"trials": 2, "sweep.power.total": ["-70 dBm"]}), workers=1)
    fixed, distilled = results.summary().to_dict("records")
    assert distilled["channel_uses"] == fixed["channel_uses"] + 2 * 256
    assert distilled["listen_energy"] > fixed["listen_energy"] == 0
    assert distilled["radiated_power"] == pytest.approx(fixed["radiated_power"], rel=0.1, abs=0)
    assert results.plot("error", x="radiated_power").axes


def test_feedback_that_is_all_but_certainly_missed_has_no_stale_weights():
    assert Missed(1 - 1e-9**2).stale_odds == 0
