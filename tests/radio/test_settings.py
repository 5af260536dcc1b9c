import pydantic
import pytest

from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Radio
from ensemble_sim.radio.power import Power


def test_power_laws():
    assert Power().total_watts(5) == 1e-3
    assert Power(total="-10 dBm", exponent=-2.0).total_watts(2048) == pytest.approx(1e-4 / 4)
    per_node = Power(per_node="2 uW", exponent=-1.0, reference_nodes=100)
    assert per_node.total_watts(100) == per_node.total_watts(400) == pytest.approx(2e-4)


def test_keys_are_laid_over_the_preset():
    hardware = Radio(preset="cc2420", sleep_power=0.0, battery=2.0).hardware
    assert (hardware.receive_power, hardware.sleep_power, hardware.battery) == (0.062, 0.0, 2.0)


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        (Power, {"total": 1.0, "per_node": 1.0}, "keep one"),
        (Power, {"total": "-5 mW"}, "greater than 0"),
        (Channel, {"adc_range": 3.0}, "without adc_bits"),
        (Channel, {"timing_error": 0.7}, "less than or equal"),
        (Radio, {"amplifier_efficiency": 0.0}, "greater than 0"),
    ],
)
def test_bad_settings_are_refused(settings, table, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        settings(**table)
