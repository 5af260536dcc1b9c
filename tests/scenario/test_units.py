import tomllib

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.scenario.files import to_toml
from tests.small import small


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("round_period", "10 min", 600),
        ("round_period", "2 Hours", 7200),
        ("round_period", "1d", 86_400),
        ("wake_time", "130 µs", 130e-6),
        ("ack_delay", "0.2ms", 2e-4),
        ("battery", "2 Wh", 7200),
        ("battery", "2400 mAh at 3 V", 25_920),
        ("battery", "2.4Ah@3v", 25_920),
        ("sensing_energy", "5e1 uJ", 5e-5),
        ("sleep_power", "3 uA at 3 V", 9e-6),
    ],
)
def test_a_quantity_takes_its_unit(key, text, value):
    assert getattr(small({f"radio.{key}": text}).radio, key) == pytest.approx(value)


@pytest.mark.parametrize(
    ("key", "text", "remedy"),
    [
        ("battery", "2400 mAh", "with its voltage"),
        ("battery", "2 Wh at 3 V", "not an energy"),
        ("battery", "1 MJ", "not an energy"),
        ("round_period", "10 m", "not a time"),
        ("round_period", "-1 min", "greater than 0"),
    ],
)
def test_a_doubtful_quantity_is_refused(key, text, remedy):
    with pytest.raises(es.InputError, match=f"radio.{key}.*{remedy}"):
        small({f"radio.{key}": text})


def test_a_noise_figure_follows_the_slot_and_survives_the_written_scenario():
    scenario = small({"channel.noise_figure_db": 7})
    scenario = es.load(tomllib.loads(to_toml(scenario))).replace({"channel.slot_duration": "1 us"})
    # −174 dBm/Hz over 1 MHz, of which one real part has half.
    assert 10 * np.log10(scenario.channel.noise_power) + 30 == pytest.approx(-110, abs=0.02)
    assert scenario.replace({"channel.noise_power": 0}).channel.noise_figure_db is None
    with pytest.raises(es.InputError, match="keep one"):
        small({"channel": {"noise_power": 1, "noise_figure_db": 7}})


@pytest.mark.parametrize("field", ["gaussian", "terrain", np.arange(96.0).reshape(8, 12)])
def test_nodes_fill_a_rectangle(field):
    scenario = small({"field": field, "network": {"nodes": 96, "size": [300, 200]}})
    deployment = es.simulate(scenario, "chips").deployment
    assert deployment.shape == (8, 12)
    assert deployment.fusion_center == pytest.approx((150, 100))
    assert deployment.positions.max(axis=0) == pytest.approx([287.5, 187.5])


def test_the_nrf52840_draws_its_listed_currents():
    radio = small({"radio.preset": "nrf52840"}).radio.hardware
    sending = radio.transmit_power + radio.amplifier_draw(np.array([1e-7, 1e-3, radio.max_output]))
    assert sending / 3 == pytest.approx([3.9e-3, 6.4e-3, 16.4e-3])
    assert radio.max_output == pytest.approx(6.31e-3, rel=1e-3)
