"""Code of a user's that works in place gives the numbers of the same code that does not."""

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.model.copies import detached

pytestmark = pytest.mark.usefixtures("quick_calibration")
NODES = 16
COLUMNS = ["mse", "energy", "radiated_power", "channel_uses"]


def spoil(*arrays):
    for array in arrays:
        array[...] = 1 if array.dtype.kind == "i" else 77.0


def spoil_observation(seen):
    spoil(seen.centered, seen.samples, seen.offset, seen.mean_square, seen.layout.positions)
    spoil(seen.projections.toarray())


class Scheme:
    """`harm` is done to everything that the scheme is shown or has handed over."""

    def __init__(self, harm, wrap, staged):
        self.harm, self.wrap, self.staged = harm, wrap, staged

    def plan(self, briefing):
        bits, held = np.full(NODES, 8.0), []

        def rows(seed, _=0):
            self.harm and spoil(*held)
            weights, array = self.wrap(np.random.default_rng(seed))
            held.append(array)
            return weights

        def stages(seed, round_index, previous):
            if previous and self.harm:
                spoil(previous.field)
            for number in range(2):
                seen = yield es.Stage(rows(seed + number))
                self.harm and seen and spoil_observation(seen)

        plan = es.Plan(stages=stages, download_bits=bits) if self.staged else es.Plan(rows, bits)
        if self.harm:
            spoil(bits, briefing.known.offset, briefing.known.mean_square)
            spoil(briefing.deployment.positions)
        return plan


def matrix(rng):
    return (array := rng.normal(size=(4, NODES))), array


def points(rng):
    return es.Points(array := rng.permutation(NODES)[:4], NODES), array


def stack(rng):
    return es.Stack([array := rng.normal(size=(2, NODES)), es.Walsh(1, NODES, 2)]), array


def results(scheme, **changes):
    channel = {"noise_power": 1e-5, "beacon_miss_probability": 0.1, "missed_beacon": "stale"}
    table = {"slots": 4, "trials": 2, "rounds": 3, "network": {"nodes": NODES}, "channel": channel}
    table |= {"field": {"kind": "gaussian", "train": 30}, "radio": {"preset": "cc2420"}}
    table["schemes"] = {
        "own": {"decoder": "wiener"} | scheme,
        "after": {"kind": "points", "decoder": "kriging"},
    }
    trials = es.run(es.load(table).replace(changes), workers=1).trials
    assert (trials["error"] == "").all()
    return trials[COLUMNS].to_numpy()


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("wrap", [matrix, points, stack])
def test_a_scheme(wrap, staged):
    tidy, careless = (
        results({"kind": Scheme(harm, wrap, staged), "slots": 8 if staged else 4})
        for harm in (False, True)
    )
    np.testing.assert_array_equal(careless, tidy)


def test_a_stage_keeps_the_weights_that_it_was_made_with():
    weights = np.ones((1, NODES))
    stage = es.Stage(weights)
    spoil(weights)
    assert (stage.weights == 1).all()


def test_a_decoder_a_policy_and_a_metric():
    def run(harm):
        def decoder(seen):
            estimate = seen.offset + seen.projections.T @ seen.centered
            harm and spoil_observation(seen)
            return estimate

        def policy(uplink):
            powers = uplink.limits / 2
            harm and spoil(uplink.limits, uplink.demand, uplink.gains)
            return powers

        def metric(truth, estimate, played):
            harm and spoil(played.truth, played.node_energy, played.deployment.positions)
            harm and spoil_observation(played.observation)
            return 0.0

        scheme = {"kind": "matched", "decoder": decoder, "control": policy}
        return results(scheme, metrics={"nothing": metric})

    np.testing.assert_array_equal(run(harm=True), run(harm=False))


def test_the_training_snapshots_cannot_be_written_to():
    scenario = {"slots": 4, "field": {"kind": "gaussian", "train": 30}, "schemes": {"a": "walsh"}}
    scenario["network"] = {"nodes": NODES}
    with pytest.raises(ValueError, match="read-only"):
        spoil(es.simulate(scenario).observation.training.snapshots)


@pytest.mark.parametrize("faultless", [False, True])
def test_a_lent_training_set_is_as_faultless_as_its_original(faultless):
    training = es.Training(lambda: np.eye(4), 4, 4, faultless=faultless)
    assert detached(training).faultless is faultless
