import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.amp.decoder import Amp
from ensemble_sim.recovery.auto import Auto
from tests.recovery.problems import blocks, error, mse, photograph, sampled, spikes, waves

HAAR, PIXEL = {"kind": "amp", "basis": "haar"}, {"kind": "amp", "basis": "pixel"}


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(
    ("field", "slots", "trials", "most"),
    [
        (lambda _: blocks(), 200, 20, 0.014),
        (spikes, 250, 20, 0.005),
        (lambda _: blocks(), 1000, 2, 0.005),
    ],
    ids=["blocks", "spikes", "blocks-1000"],
)
def test_auto_on_the_papers_experiments(field, slots, trials, most, told):
    errors = [
        error(field(seed), slots, seed=seed, sensor=0.05, told=told) for seed in range(trials)
    ]
    assert np.mean(errors) <= most


def test_amp_beats_the_papers_tuned_decoder_on_blocks():
    assert (
        np.mean([error(blocks(), 200, HAAR, seed=seed, sensor=0.05) for seed in range(20)]) < 0.26
    )


def test_amps_floor_does_not_grow_with_the_nodes():
    def floor(nodes):
        return np.mean(
            [error(blocks(nodes), 200, HAAR, seed=s, sensor=0.05, channel=1.0) for s in range(8)]
        )

    assert floor(8192) < 1.25 * floor(1024)


def test_amps_error_rises_with_channel_noise_to_about_that_of_silence():
    errors = [
        np.mean([error(blocks(), 200, HAAR, seed=seed, channel=channel) for seed in range(8)])
        for channel in (0.01, 0.3, 3.0, 30.0)
    ]
    assert errors == sorted(errors)
    assert errors[-1] < np.mean(blocks() ** 2)
    drowned = [error(blocks(), 200, HAAR, seed=seed, channel=1e6) for seed in range(9)]
    assert np.median(drowned) < 0.01 * 1e6


@pytest.mark.parametrize(
    ("field", "prior"), [(blocks(), "steps"), (spikes(0), "pixel"), (photograph(), "network")]
)
def test_auto_names_its_prior(field, prior):
    chips = es.Rademacher(3, field.size, 250)
    estimate = es.reconstruct(sampled(field, chips, sensor=0.001), chips, shape=field.shape)
    assert estimate.chosen.split("+")[0] == prior
    assert estimate.converged


def test_an_iteration_cut_short_says_so():
    chips = es.Rademacher(0, 1024, 200)
    assert not es.reconstruct(chips @ blocks(), chips, decoder={**HAAR, "iterations": 2}).converged


@pytest.mark.parametrize("shape", [(32, 32), (25, 53), (33, 32)])
def test_auto_halves_amps_error_on_a_photograph_with_either_chips(shape):
    field = photograph(shape)
    slots = field.size // 4
    for chips in (es.Rademacher, es.Walsh):
        assert (
            error(field, slots, chips=chips) < 0.5 * error(field, slots, "amp", chips=chips) < 0.04
        )


def test_with_few_slots_the_network_still_beats_the_cosines():
    field = photograph((96, 96))
    assert error(field, 300, chips=es.Walsh) < 0.85 * error(field, 300, "amp", chips=es.Walsh)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_scattered_nodes_do_about_as_well_as_a_tuned_gaussian_process(dimensions):
    positions = np.random.default_rng(0).random((600, dimensions))
    field, chips = waves(positions), es.Rademacher(0, 600, 200)
    samples, matrix = sampled(field, chips, channel=0.01), chips.toarray()
    distances = np.linalg.norm(positions[:, None] - positions, axis=-1)

    def matern(length):
        across = (1 + distances / length) * np.exp(-distances / length) @ matrix.T
        mean = across @ np.linalg.solve(matrix @ across + 0.01 * np.eye(200), samples)
        return np.mean((mean - field) ** 2)

    tuned = min(matern(length) for length in (0.1, 0.2, 0.4))
    assert mse(es.reconstruct(samples, chips, positions=positions), field) < 2.5 * tuned


def test_a_masked_grid_does_as_well_as_a_full_one_with_the_same_slots():
    field = photograph((40, 40))
    mask = np.hypot(*np.indices(field.shape) - 19.5) < 19
    masked, full = [], []
    for seed in range(3):
        some, every = es.Rademacher(seed, mask.sum(), 280), es.Rademacher(seed, 1600, 280)
        masked.append(mse(es.reconstruct(some @ field[mask], some, mask=mask), field[mask]))
        whole = es.reconstruct(every @ field.ravel(), every, shape=field.shape).field
        full.append(np.mean((whole - field.ravel())[mask.ravel()] ** 2))
    assert np.mean(masked) < np.mean(full)


def test_nodes_along_a_line_may_come_in_any_order():
    order = np.random.default_rng(0).permutation(1024)
    field, chips = blocks()[order], es.Rademacher(0, 1024, 200)
    assert mse(es.reconstruct(chips @ field, chips, positions=order**1.1), field) < 1e-8


@pytest.mark.parametrize("decoder", [Auto(), Amp(basis="pixel")])
def test_a_sparse_field_is_found_under_uneven_offsets(decoder):
    field, chips = spikes(0).ravel(), es.Rademacher(0, 2500, 250)
    offset = 0.3 * np.random.default_rng(1).random(2500)
    layout = Layout(grid_positions((50, 50)), (50, 50))
    assert mse(decoder(Observation(chips @ (field - offset), chips, layout, offset)), field) < 1e-8


@pytest.mark.parametrize("chips", [es.Rademacher, es.Walsh])
@pytest.mark.parametrize("decoder", ["auto", "amp"])
@pytest.mark.parametrize("source", ["sensor", "channel"])
def test_a_few_very_noisy_nodes_or_slots_do_little_harm_once_named(source, decoder, chips):
    field, projections = photograph(), chips(0, 1024, 400)
    variances = np.full(1024 if source == "sensor" else 400, 0.003)
    clean = error(field, 400, decoder, chips=chips, **{source: 0.003})
    variances[::37] = 100.0
    samples = sampled(field, projections, **{source: variances})
    told = {f"{source}_noise_variance": variances}
    estimate = es.reconstruct(samples, projections, shape=(32, 32), decoder=decoder, **told)
    assert mse(estimate, field) < 1.7 * clean


def test_unstated_sensor_noise_is_removed_from_a_smooth_field():
    field = waves(grid_positions((32, 32)) / 32).reshape(32, 32)
    assert error(field, 1024, chips=es.Walsh, sensor=0.05, told=False) < 0.01


def matrices():
    generator = np.random.default_rng(0)
    gaussian = generator.standard_normal((160, 512)) / 512**0.5
    left, _, right = np.linalg.svd(gaussian, full_matrices=False)
    return {
        "gaussian": gaussian,
        "ill-conditioned": left * np.logspace(0, -7, 160) @ right,
        "zeros and ones": (gaussian > 0).astype(float),
        "large mean": gaussian + 10,
        "tiny": 1e-12 * gaussian,
        "uneven rows": gaussian * 10 ** generator.uniform(-4, 4, (160, 1)),
        "uneven columns": gaussian * 10 ** generator.uniform(-0.7, 0.7, 512),
        "repeated and empty rows": np.vstack([gaussian, gaussian[:30], np.zeros((5, 512))]),
    }


@pytest.mark.parametrize("decoder", ["auto", PIXEL], ids=["auto", "amp"])
@pytest.mark.parametrize("name", list(matrices()))
def test_a_sparse_field_comes_back_exactly_through_any_matrix(name, decoder):
    matrix, field = matrices()[name], 2 + spikes(0, (512,)) * np.cos(np.arange(512))
    assert mse(es.reconstruct(matrix @ field, matrix, decoder=decoder), field) < 1e-6


def test_unstated_noise_is_not_magnified_by_an_ill_conditioned_matrix():
    matrix, field = matrices()["ill-conditioned"], blocks(512)
    samples = sampled(field, matrix, channel=1e-6)
    assert np.mean((np.linalg.lstsq(matrix, samples)[0] - field) ** 2) > 1e4
    assert mse(es.reconstruct(samples, matrix), field) < 0.5 * field.var()


@pytest.mark.parametrize("decoder", ["auto", "amp"])
def test_knowing_which_sensors_are_perfect_helps(decoder):
    field, chips = photograph(), es.Walsh(0, 1024, 1024)
    variances = 0.05 * (np.random.default_rng(0).random(1024) < 0.5)
    samples = sampled(field, chips, sensor=variances)
    by_node, on_average = (
        mse(
            es.reconstruct(
                samples, chips, shape=(32, 32), decoder=decoder, sensor_noise_variance=v
            ),
            field,
        )
        for v in (variances, variances.mean())
    )
    assert by_node < 0.9 * on_average
