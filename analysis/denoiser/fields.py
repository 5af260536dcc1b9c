"""The fields that the network learns from: generated ones, and cuts of five pictures.

The five pictures must stay out of every test and benchmark.
"""

import functools

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, ndimage

PICTURES = ("coffee", "chelsea", "rocket", "grass", "clock")
SIDE = 80  # of every field, in cells


def gaussian(rng: Generator, side: int = SIDE, smoothness: float | None = None) -> NDArray:
    """A Matérn field of unit variance, with a random length and stretch."""
    smoothness = smoothness or _log_uniform(rng, 0.3, 3)
    size = side * 3 // 2  # a cut of a larger field does not wrap around
    down, across = fft.fftfreq(size)[:, None], fft.rfftfreq(size)
    along, normal = _turned(down, across, rng.uniform(0, np.pi))
    squares = along**2 + (normal * np.exp(rng.normal(0, 0.4))) ** 2
    length = side * _log_uniform(rng, 0.02, 0.5)
    amplitudes = (1 + (2 * np.pi * length) ** 2 * squares) ** (-(smoothness + 1) / 2)
    white = rng.standard_normal((2, *squares.shape))
    return _standard(fft.irfft2(amplitudes * (white[0] + 1j * white[1]))[:side, :side])


def terrain(rng: Generator) -> NDArray:
    """Fractal relief with ridges and valleys, rougher in some parts than in others."""
    folded = sum(
        np.abs(gaussian(rng, smoothness=rng.uniform(1, 2))) * rng.normal() for _ in range(3)
    )
    roughness = np.exp(rng.uniform(0, 0.8) * gaussian(rng, smoothness=2))
    return _standard(folded) + rng.uniform(0, 1) * roughness * gaussian(rng, smoothness=0.9)


def fronts(rng: Generator) -> NDArray:
    """Regions of different level and roughness that meet along winding lines, as at a coast."""
    level = gaussian(rng, smoothness=rng.uniform(0.8, 3)) + rng.normal(0, 0.5)
    inside = (1 + np.tanh(level / _log_uniform(rng, 0.02, 0.5))) / 2
    first, second = (gaussian(rng) * _log_uniform(rng, 0.03, 1) for _ in range(2))
    return inside * (first + rng.normal(0, 1.5)) + (1 - inside) * second


def plumes(rng: Generator) -> NDArray:
    """Round hot spots, and plumes that widen downwind of their sources."""
    down, across = _warped_cells(rng, SIDE)
    field, wind = gaussian(rng) * _log_uniform(rng, 0.002, 0.1), rng.uniform(0, 2 * np.pi)
    for _ in range(rng.integers(2, 12)):
        along, normal = _turned(down - rng.uniform(0, SIDE), across - rng.uniform(0, SIDE), wind)
        source = _log_uniform(rng, 0.7, 8)
        width = source + rng.uniform(0.03, 0.3) * np.maximum(along, 0)
        fading = np.minimum(along, 0) if rng.random() < 0.5 else along
        spot = np.exp(-((normal / width) ** 2 + (fading / source) ** 2) / 2)
        field += rng.uniform(0.2, 1) * spot * source / width
    return field


def shapes(rng: Generator) -> NDArray:
    """Ellipses, boxes and bars that hide one another, level or shaded: the dead leaves model."""
    side = 2 * SIDE
    down, across = _warped_cells(rng, side)
    shading = [gaussian(rng, side).astype(np.float32) for _ in range(2)]
    shade = _log_uniform(rng, 0.02, 0.6) * (rng.random() < 0.85)
    field, upright = shade * shading[0], rng.random() < 0.4
    count = int(_log_uniform(rng, 5, 150))
    for radius in np.sort(side * 0.5 * rng.uniform(0.02, 1, count) ** 2 + 1.5)[::-1]:
        center = rng.uniform(0, side, 2)
        reach = int(1.5 * radius) + 8
        near = tuple(slice(max(int(at) - reach, 0), int(at) + reach) for at in center)
        angle = rng.integers(2) * np.pi / 2 if upright else rng.uniform(0, np.pi)
        along, normal = _turned(down[near] - center[0], across[near] - center[1], angle)
        along, normal = along / radius, normal / max(radius * _log_uniform(rng, 0.04, 1.5), 0.8)
        is_box = rng.random() < 0.5
        inside = (np.maximum(along**2, normal**2) if is_box else along**2 + normal**2) < 1
        texture = np.rot90(shading[rng.integers(2)], rng.integers(4))[near]
        paint = rng.normal() + shade * (rng.normal() * texture + rng.normal() * along)
        field[near] = np.where(inside, paint, field[near])
    return _halved(rng, field)


def textures(rng: Generator) -> NDArray:
    """Waves, stripes and lattices, which bend a little and change their spacing."""
    side = 2 * SIDE
    down, across = _warped_cells(rng, side)
    upright = rng.random() < 0.5
    angle = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.1) if upright else rng.uniform(0, np.pi)
    along, normal = _turned(down - SIDE, across - SIDE, angle)
    perspective = 1 + rng.normal(0, 0.1) * along / SIDE + rng.normal(0, 0.1) * normal / SIDE
    first = along / perspective / _log_uniform(rng, 6, 50)
    second = normal / perspective / _log_uniform(rng, 8, 80) + rng.choice([0, rng.random()]) * (
        np.floor(first) if rng.random() < 0.5 else first
    )
    sharpness = _log_uniform(rng, 0.3, 10)
    waves = [np.exp(sharpness * (np.cos(2 * np.pi * phase) - 1)) for phase in (first, second)]
    pattern = (waves[0], np.maximum(*waves), waves[0] * waves[1], sum(waves))[rng.integers(4)]
    contrast = np.exp(rng.uniform(0, 0.5) * gaussian(rng))
    background = _log_uniform(rng, 0.05, 1.5) * gaussian(rng)
    return _standard(_halved(rng, pattern)) * contrast + background


def pictures(rng: Generator) -> NDArray:
    """A cut of one of the pictures, at a random scale, angle, mix of colors and contrast."""
    picture = _picture(rng.choice(PICTURES, p=[0.36, 0.22, 0.26, 0.1, 0.06]))
    gray = picture @ rng.dirichlet(np.ones(3) / 2).astype(np.float32)
    zoom = _log_uniform(rng, 1.2, 6)
    angle = 0 if rng.random() < 0.5 else rng.uniform(0, np.pi)
    offsets = np.array(_turned(*(np.indices((2 * SIDE, 2 * SIDE)) - SIDE) * zoom / 2, angle))
    center = rng.uniform(0.2, 0.8, 2) * gray.shape
    cut = ndimage.map_coordinates(gray, offsets + center[:, None, None], order=1, mode="mirror")
    return _halved(rng, cut ** _log_uniform(rng, 0.5, 2))


def collage(rng: Generator) -> NDArray:
    """Two fields of other kinds, one in front of the other."""
    front, back = (
        _standard(rng.choice([pictures, shapes, textures, gaussian])(rng)) for _ in range(2)
    )
    inside = _halved(rng, (gaussian(rng, 2 * SIDE, smoothness=2.5) > 0).astype(float))
    return inside * front + (1 - inside) * (back * _log_uniform(rng, 0.05, 1) + rng.normal(0, 2))


# Each kind's share of the training fields.
SHARES = {
    pictures: 0.3, shapes: 0.22, collage: 0.1, textures: 0.1,
    fronts: 0.1, terrain: 0.08, gaussian: 0.06, plumes: 0.04,
}  # fmt: skip


def training_field(rng: Generator) -> NDArray:
    """A field of a random kind, of zero mean and unit variance."""
    field = rng.choice(list(SHARES), p=list(SHARES.values()))(rng)
    if rng.random() < 0.06:
        field = ndimage.map_coordinates(field, _scattered_places(rng), order=1)
    return _standard(field).astype(np.float32)


def _scattered_places(rng: Generator) -> NDArray:
    """Random places, (2, SIDE, SIDE), each matched to a nearby cell as `auto` does with nodes.

    The places are split by rank into bands and then into blocks, again and again.
    """
    places = rng.uniform(0, SIDE - 1, (1, 1, SIDE**2, 2))  # block rows, block columns, places
    for parts in (2, 2, 2, 2, SIDE // 16):
        for axis in (0, 1):
            order = places[..., axis].argsort(axis=2)
            places = np.take_along_axis(places, order[..., None], axis=2).swapaxes(0, axis)
            split = places.reshape(*places.shape[:2], parts, -1, 2).swapaxes(1, 2)
            places = split.reshape(-1, *split.shape[2:]).swapaxes(0, axis)
    return places[:, :, 0].transpose(2, 0, 1)


@functools.cache
def _picture(name: str) -> NDArray:
    from skimage import color, data

    picture = getattr(data, name)()
    return (picture if picture.ndim == 3 else color.gray2rgb(picture)).astype(np.float32) / 255


def _halved(rng: Generator, field: NDArray) -> NDArray:
    """The field at half its resolution, with edges that are sharp or a little blurred."""
    if rng.random() < 0.1:
        return field[::2, ::2]
    blurred = ndimage.gaussian_filter(field, rng.uniform(0, 1.2))
    return (blurred[::2, ::2] + blurred[1::2, ::2] + blurred[::2, 1::2] + blurred[1::2, 1::2]) / 4


def _warped_cells(rng: Generator, side: int) -> NDArray:
    """Each cell's row and column, displaced smoothly half of the time."""
    cells = np.indices((side, side), np.float32)
    if rng.random() < 0.5:
        size = side * _log_uniform(rng, 0.002, 0.025)
        cells += size * np.array([gaussian(rng, side, smoothness=2.5) for _ in range(2)])
    return cells


def _turned(down: NDArray, across: NDArray, angle: float) -> tuple[NDArray, NDArray]:
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    return cosine * across + sine * down, cosine * down - sine * across


def _standard(field: NDArray) -> NDArray:
    return (field - field.mean()) / (field.std() or 1)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
