import numpy as np
import pytest
import scipy.fft

import ensemble_sim as es
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import grid_positions
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.model.noise import Noise
from ensemble_sim.recovery.amp import blending as search
from ensemble_sim.recovery.amp.passing import MessagePassing
from ensemble_sim.recovery.amp.rows import as_rows
from tests.recovery.problems import blocks, error, mse, photograph, sampled, spikes

decoders = pytest.mark.parametrize("decoder", ["auto", "amp"])
both_chips = pytest.mark.parametrize("chips", [es.Rademacher, es.Walsh])


@decoders
@both_chips
@pytest.mark.parametrize(
    "field", [blocks(), photograph(), spikes(0)], ids=["line", "grid", "sparse"]
)
def test_scale_and_shift_leave_the_relative_error_alone(field, chips, decoder):
    def relative(scale, shift):
        found = error(scale * field + shift, 250, decoder, chips=chips, sensor=0.01 * scale**2)
        return found / scale**2

    others = [relative(1e-9, 0), relative(1e9, 0), relative(1, 290)]
    assert others == pytest.approx([relative(1, 0)] * 3, rel=0.01)


@decoders
@both_chips
@pytest.mark.parametrize("level", [0.0, 290.0, -1e-9])
def test_a_constant_field_comes_back_exactly(level, chips, decoder):
    assert error(np.full((25, 53), level), 100, decoder, chips=chips) <= (1e-12 * level) ** 2


@decoders
@both_chips
def test_blocks_come_back_exactly_without_noise(chips, decoder):
    assert error(blocks(), 300, decoder, chips=chips, told=False) < 1e-9


@decoders
@both_chips
@pytest.mark.parametrize("slots", [1, 2, 3])
def test_a_slot_or_two_give_a_bounded_answer(slots, chips, decoder):
    errors = [error(blocks(256), slots, decoder, chips=chips, seed=seed) for seed in range(12)]
    assert np.median(errors) < 2 * np.mean(blocks(256) ** 2)
    assert max(errors) < 12 * np.mean(blocks(256) ** 2)


@decoders
@both_chips
@pytest.mark.parametrize(("nodes", "slots"), [(1, 5), (2, 9), (64, 64), (100, 130), (100, 700)])
def test_as_many_slots_as_nodes_recover_any_field(nodes, slots, chips, decoder):
    field = np.random.default_rng(0).standard_normal(nodes)
    assert error(field, slots, decoder, chips=chips, told=False) < 1e-8


@decoders
@both_chips
@pytest.mark.parametrize("told", [True, False])
def test_spare_slots_average_the_channel_noise_out(told, chips, decoder):
    field = np.random.default_rng(0).standard_normal(200)
    least_squares = 0.1 * 200 / (1600 - 200)
    assert error(field, 1600, decoder, chips=chips, channel=0.1, told=told) < 1.25 * least_squares


@decoders
@pytest.mark.parametrize("slots", [16, 200])
def test_rows_that_are_the_priors_own_functions_do_not_blow_up(slots, decoder):
    matrix, field = scipy.fft.dct(np.eye(512), axis=0, norm="ortho")[:slots], blocks(512)
    linear = np.mean((matrix.T @ (matrix @ field) - field) ** 2)
    assert mse(es.reconstruct(matrix @ field, matrix, decoder=decoder), field) < 3 * linear


def random_problem(seed):
    """A layout, a field, a matrix and noise, each of a random kind and size."""
    draw = np.random.default_rng(seed)
    shape = tuple(draw.integers(8, 20, 2).tolist())
    positions = grid_positions(shape) / max(shape)
    match draw.integers(4):
        case 0:
            where = {"shape": shape}
        case 1:
            where = {"mask": draw.random(shape) < draw.uniform(0.6, 1)}
            positions = positions[where["mask"].ravel()]
        case 2:
            positions = draw.random((len(positions), draw.integers(1, 4)))
            where = {"positions": positions}
        case _:
            where, positions = {}, np.linspace(0, 1, len(positions))[:, None]
    nodes = len(positions)
    slots = int(np.exp(draw.uniform(np.log(20), np.log(2 * nodes))))
    wave = np.sin(9 * positions @ draw.standard_normal(positions.shape[1]))
    kinds = [wave, np.sign(wave), 5.0 * (draw.random(nodes) < 0.03), draw.standard_normal(nodes)]
    field = kinds[draw.integers(4)] + draw.choice([0, 290])
    projections = [
        es.Rademacher(seed, nodes, slots),
        es.Walsh(seed, nodes, slots),
        draw.standard_normal((slots, nodes)) / nodes**0.5,
    ][draw.integers(3)]
    sensor, channel = draw.choice([0, 0.01, 0.3], 2)
    if draw.random() < 0.5:
        where |= {"sensor_noise_variance": sensor, "channel_noise_variance": channel}
    return (
        field,
        sampled(field, projections, seed, sensor, channel),
        projections,
        where,
        sensor + channel,
    )


@pytest.mark.parametrize("decoder", ["auto", "amp", {"kind": "amp", "basis": "pixel"}])
def test_no_divergence_in_hundreds_of_problems(decoder):
    converged = 0
    for seed in range(200):
        field, samples, projections, options, noise = random_problem(seed)
        estimate = es.reconstruct(samples, projections, decoder=decoder, **options)
        assert mse(estimate, field) <= 2 * (field.var() + noise) + 1e-12, seed
        converged += estimate.converged
    assert converged >= 195


@pytest.mark.parametrize("dense", [False, True])
def test_a_denoiser_that_blows_up_is_never_the_result(monkeypatch, dense):
    def wild(problem, denoise, *options):
        return MessagePassing(problem, lambda noisy, _: (50 * noisy, 0.5), *options)

    monkeypatch.setattr(search, "MessagePassing", wild)
    chips = es.Rademacher(0, 1024, 200)
    estimate = es.reconstruct(chips @ blocks(), chips.toarray() if dense else chips)
    assert not estimate.converged
    assert mse(estimate, blocks()) < 1.1 * blocks().var()


def test_a_matrix_too_large_to_factor_is_refused():
    rows = Dense(np.broadcast_to(1.0, (20_000, 100_000)))
    with pytest.raises(InputError, match="too large to factor"):
        as_rows(rows, np.zeros(20_000), Noise())


@decoders
@both_chips
@pytest.mark.parametrize(("slots", "good"), [(400, slice(150)), (1300, slice(600, 750))])
def test_slots_drowned_in_stated_noise_are_as_good_as_absent(slots, good, chips, decoder):
    field, projections = photograph((16, 32)) + 3, chips(0, 512, slots)
    variances = np.geomspace(10, 1e12, slots)
    variances[good] = 1e-3
    samples = sampled(field, projections, channel=variances)

    def decode(rows, matrix):
        options = {"shape": field.shape, "channel_noise_variance": variances[rows]}
        return mse(es.reconstruct(samples[rows], matrix, decoder=decoder, **options), field)

    assert decode(slice(None), projections) < 1.5 * decode(good, projections.toarray()[good])


@pytest.mark.parametrize("scheme", ["rademacher", "walsh", "matched", "points"])
@pytest.mark.parametrize("by_channel", [True, False])
def test_a_drowned_field_gives_way_to_the_offset(scheme, by_channel):
    scenario = {
        "trials": 5,
        "slots": 32,
        "field": "terrain",
        "network": {"nodes": 144},
        "channel": {"noise_power": "-90 dBm"},
        "schemes": {"it": scheme},
        "sweep": {"power.total": ["-110 dBm", "-130 dBm"]}
        if by_channel
        else {"channel.phase_error_std": [2.5, 3.0]},
    }
    assert es.run(scenario, workers=1).summary()["nmse"].max() < 1.5  # the offset gives 1
