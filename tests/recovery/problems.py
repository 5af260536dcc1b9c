"""Fields and samples for the tests of the blind decoders."""

import numpy as np
import pywt

import ensemble_sim as es


def blocks(nodes=1024):
    return pywt.data.demo_signal("Blocks", nodes)[:nodes]


def spikes(seed, shape=(50, 50), count=12):
    field = np.zeros(shape)
    field.flat[np.random.default_rng([seed, 1]).choice(field.size, count, replace=False)] = 5
    return field


def photograph(shape=(32, 32)):
    """Of zero mean and unit variance."""
    from skimage import data, transform

    image = transform.resize(data.camera(), shape, anti_aliasing=True)
    return (image - image.mean()) / image.std()


def waves(positions):
    """A smooth field over the unit square, of about unit variance."""
    x, y = positions[:, 0], positions[:, 1]
    return 2 * np.sin(7 * x + 3 * y**2) * np.cos(6 * y)


def sampled(field, projections, seed=0, sensor=0.0, channel=0.0):
    generator = np.random.default_rng(seed)
    readings = field.ravel() + np.sqrt(sensor) * generator.standard_normal(field.size)
    noise = np.sqrt(channel) * generator.standard_normal(projections.shape[0])
    return projections @ readings + noise


def mse(estimate, field):
    return float(np.mean((estimate.field - field.ravel()) ** 2))


def error(
    field, slots, decoder="auto", *, seed=0, chips=es.Rademacher, sensor=0.0, channel=0.0, told=True
):
    """The mse of one round on a line or a grid."""
    projections = chips(seed, field.size, slots)
    noise = {"sensor_noise_variance": sensor, "channel_noise_variance": channel} if told else {}
    samples = sampled(field, projections, seed, sensor, channel)
    return mse(
        es.reconstruct(samples, projections, shape=field.shape, decoder=decoder, **noise), field
    )
