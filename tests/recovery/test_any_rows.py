"""`auto` on cosines, wavelets, point samples, stacks and matrices, and on very dense grids."""

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.layout import grid_positions
from ensemble_sim.recovery.amp import rows as rows_module
from ensemble_sim.recovery.amp.resolution import coarsened
from tests.recovery.problems import blocks, mse, sampled, spikes, waves

SHRUNK = {"kind": "linear", "shrink": True}


def grid(*shape):
    return es.Layout(grid_positions(shape), shape)


def disc(side=40):
    x, y = grid_positions((side, side)).T / side
    return np.tanh(60 * (0.33 - np.hypot(x - 0.45, y - 0.55))).reshape(side, side)


def cosines(field, slots, name="dct"):
    return es.BasisRows(es.make_basis(name, grid(*field.shape)), slots)


def points(field, slots):
    return es.Points(np.random.default_rng(0).permutation(field.size)[:slots], field.size)


def stack(field, slots):
    return es.Stack([cosines(field, slots // 2), es.Rademacher(0, field.size, slots // 2)])


def error(field, projections, decoder="auto", channel=1e-3, seed=0):
    noise = {"sensor_noise_variance": 0, "channel_noise_variance": channel}
    samples = sampled(field, projections, seed, channel=channel)
    found = es.reconstruct(samples, projections, shape=field.shape, decoder=decoder, **noise)
    return mse(found, field)


@pytest.mark.parametrize(
    ("make", "linear", "gain"),
    [
        (lambda field: cosines(field, 200), SHRUNK, 2),
        (lambda field: cosines(field, 256, "haar"), SHRUNK, 1.5),
        (lambda field: cosines(field, 200).toarray(), "linear", 1.5),
        (lambda field: points(field, 400), "kriging", 1.2),
        (lambda field: stack(field, 200), "linear", 4),
    ],
    ids=["cosines", "wavelets", "matrix", "points", "stack"],
)
def test_the_priors_sharpen_an_edge_from_any_rows(make, linear, gain):
    field = disc()
    assert gain * error(field, make(field)) < error(field, make(field), linear)


def test_jumps_on_a_line_are_placed_finer_than_the_cosines_reach():
    rows = cosines(blocks(), 200)
    assert 8 * error(blocks(), rows) < error(blocks(), rows, SHRUNK)


def test_a_stack_finds_the_spikes_that_its_cosines_blur():
    field = spikes(0, (32, 32), count=6)
    assert error(field, stack(field, 200)) < 1e-3 * field.var()


@pytest.mark.parametrize(("make", "linear"), [(cosines, SHRUNK), (points, "kriging")])
def test_the_linear_estimate_stays_on_a_field_that_it_suits(make, linear):
    field = waves(grid_positions((32, 32)) / 32).reshape(32, 32)
    assert error(field, make(field, 150)) < 1.05 * error(field, make(field, 150), linear)


def test_points_keep_krigings_error_bars():
    field, rows = disc(), points(disc(), 300)
    found = [
        es.reconstruct(rows @ field.ravel(), rows, shape=field.shape, decoder=decoder)
        for decoder in ("auto", "kriging")
    ]
    np.testing.assert_array_equal(found[0].std, found[1].std)


@pytest.mark.parametrize("make", [cosines, points, stack])
@pytest.mark.parametrize("decoder", ["auto", "amp"])
def test_large_rows_with_fast_products_are_never_factored(monkeypatch, make, decoder):
    monkeypatch.setattr(rows_module, "_QUICKLY_FACTORED", (0, 0))
    monkeypatch.setattr(rows_module, "_thin_svd", None)
    assert error(blocks(512), make(blocks(512), 200), decoder) < 0.3 * blocks(512).var()


@pytest.mark.parametrize("make", [cosines, points, stack])
def test_scale_and_shift_leave_the_relative_error_alone(make):
    field, rows = blocks(256), make(blocks(256), 100)
    relative = [
        error(scale * field + shift, rows, channel=0.01 * scale**2) / scale**2
        for scale, shift in [(1, 0), (1e-9, 0), (1e9, 0), (1, 290)]
    ]
    assert relative[1:] == pytest.approx([relative[0]] * 3, rel=0.1)


@pytest.mark.parametrize("seed", range(24))
def test_odd_layouts_and_rows_give_a_sound_estimate(seed):
    draw = np.random.default_rng(seed)
    positions = draw.random((draw.integers(50, 200), seed % 3 + 1))
    nodes, layout = len(positions), es.Layout(positions)
    field = np.sign(np.sin(5 * positions.sum(axis=1))) + 290 * (seed % 2)
    slots = int(draw.integers(45, 2 * nodes))
    wavelets = es.BasisRows(es.make_basis("haar", layout), slots, draw.uniform(0.5, 2, slots))
    repeats = es.Points(draw.integers(nodes, size=slots), nodes)
    rows = [wavelets, repeats, es.Stack([wavelets, repeats, repeats]), wavelets.toarray()][seed % 4]
    channel = draw.choice([0, 0.05])
    told = {"channel_noise_variance": channel} if draw.random() < 0.5 else {}
    found = es.reconstruct(sampled(field, rows, channel=channel), rows, positions=positions, **told)
    assert mse(found, field) < 1.1 * field.var()


def test_a_users_scheme_can_send_a_stack():
    def mixed(seed, briefing):
        basis, nodes = es.make_basis("dct", briefing.deployment), briefing.deployment.nodes
        return es.Stack([es.BasisRows(basis, 50), es.Walsh(seed, nodes, briefing.slots - 50)])

    channel = {"noise_power": 0.01, "phase_error_std": 0.1, "timing_error": 0.05}
    changes = {"channel": channel, "power.total": 1.0, "schemes": {"mixed": mixed}}
    played = es.simulate(es.load("blocks").replace(changes))
    assert played.metrics["radiated_power"] == pytest.approx(1, rel=0.05)
    assert mse(played.reconstruct(), played.truth) < 0.02 * played.truth.var()


@pytest.mark.parametrize("shape", [(1001,), (90, 61)])
@pytest.mark.parametrize("kind", ["chips", "cosines", "points"])
def test_cells_give_the_samples_that_their_nodes_would(shape, kind):
    field = np.sin(grid_positions(shape).sum(axis=1) * 4 / shape[0]).reshape(shape)
    rows = {
        "chips": es.Walsh(0, field.size, 30),
        "cosines": cosines(field, 30),
        "points": points(field, 30),
    }[kind]
    samples, zero = rows @ field.ravel(), np.zeros(field.size)
    coarse = coarsened(es.Observation(samples, rows, grid(*shape), zero), 250)
    on_cells = coarse.from_nodes(field.ravel())
    assert 250 <= len(on_cells) < field.size / 3
    assert np.std(coarse.observation.projections @ on_cells - samples) < 0.15 * samples.std()
    assert np.std(coarse.to_nodes(on_cells) - field.ravel()) < 0.05


def test_more_nodes_do_not_hurt_chips():
    def mean_error(nodes):
        field, draws = blocks(nodes), [es.Rademacher(seed, nodes, 200) for seed in range(30)]
        return np.mean([error(field, chips, channel=2.0, seed=chips.seed) for chips in draws])

    assert mean_error(65_536) < 1.1 * mean_error(1024)


def test_lone_spikes_are_found_among_very_many_nodes():
    field = 30 * spikes(0, (16_384,), count=3)
    assert error(field, es.Rademacher(0, field.size, 200), channel=0.5) < 0.05 * field.var()


@pytest.mark.parametrize("seed", range(4))
def test_samples_of_every_node_of_a_sparse_field_keep_little_of_their_noise(seed):
    random, nodes = np.random.default_rng(seed), 400
    truth = np.full(nodes, 20.0)
    truth[random.choice(nodes, 8, replace=False)] += 7.0
    samples = truth + random.normal(0, 0.1, nodes)
    found = es.reconstruct(samples, es.Points(np.arange(nodes), nodes), sensor_noise_variance=0.01)
    # Knowing the spikes' places would leave 2% of the noise.
    assert np.mean((found.field - truth) ** 2) < 0.1 * 0.01


@pytest.mark.parametrize("trial", [4, 8])
def test_noise_on_the_held_back_functions_does_not_hide_the_better_prior(trial):
    scenario = es.load("error-vs-slots").replace({"sweep": {}, "slots": 500})
    played = es.simulate(scenario, "matched", trial=trial)
    assert np.mean((played.reconstruct().field - played.truth) ** 2) < 0.008
