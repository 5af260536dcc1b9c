"""A user's code is edited between two runs on one folder."""

import functools
import importlib
import sys
import types

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.study.fingerprint import digest
from ensemble_sim.study.storage.manifest import versions_in_use
from tests.small import small


def run(out, decoder, changes=None):
    scenario = small({"schemes.chips.decoder": decoder, **(changes or {})})
    return es.run(scenario, out=out, workers=1, figures=False)


def defined(source):
    namespace = {"__name__": "__main__", "np": np, "functools": functools}
    exec(source, namespace)
    return namespace["decoder"]


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


SOURCE = """
GAIN = np.array([0.5])
def scaled(values): return GAIN * values
class Decoder:
    def __init__(self, power): self.power = power
    def __call__(self, seen, shift=0): return scaled(seen.offset) ** self.power + shift
decoder = Decoder(2)
"""


@pytest.mark.parametrize(
    "edit", [("0.5", "0.6"), ("GAIN * v", "GAIN + v"), ("(2)", "(3)"), ("shift=0", "shift=1")]
)
def test_an_edit_to_what_a_decoder_names_changes_its_digest(edit):
    assert digest(defined("\n\n" + SOURCE)) == digest(defined(SOURCE))
    assert digest(defined(SOURCE.replace(*edit))) != digest(defined(SOURCE))


def test_a_digest_visits_each_object_once():
    visits = []

    class Node(types.SimpleNamespace):
        def __reduce_ex__(self, protocol):
            visits.append(1)
            return int, (), vars(self)

    Node.__module__ = "builtins"  # so that the digest does not reach `visits` through the class
    nodes = [Node() for _ in range(3000)]
    for index, node in enumerate(nodes):
        node.neighbors = [nodes[index - step] for step in (1, 2, 7)]
    before = digest(nodes[0])
    assert len(visits) == len(nodes)
    nodes[1500].weight = 2
    assert digest(nodes[0]) != before


# Each reaches a number in the module `helper`, or in a file, by a way that no digest follows.
HIDDEN = {
    "import inside": "def decoder(seen):\n import helper\n return seen.offset + helper.SHIFT",
    "getattr": "import helper\ndef decoder(seen): return seen.offset + getattr(helper, 'SHIFT')",
    "module attribute": """import helper
class Decoder:
    def __init__(self): self.tools = helper
    def __call__(self, seen): return seen.offset + self.tools.SHIFT
decoder = Decoder()""",
    "function attribute": """import helper
def decoder(seen): return seen.offset + decoder.shift
decoder.shift = helper.SHIFT""",
    "wraps": """import helper
@functools.wraps(np.mean)
def decoder(seen): return seen.offset + helper.SHIFT""",
    "file": """import helper
def decoder(seen):
    with open(helper.__file__) as file: return seen.offset + float(file.read().split()[-1])""",
    "error bars": """import ensemble_sim, helper
def decoder(seen):
    return ensemble_sim.Estimate(seen.offset, std=np.full(64, 5 * (helper.SHIFT - 0.99)) * 20)""",
}


@pytest.fixture
def set_shift(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(shift):
        (tmp_path / "helper.py").write_text(f"SHIFT = {shift}")
        sys.modules.pop("helper", None)
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("helper", None)


@pytest.mark.parametrize("source", HIDDEN.values(), ids=HIDDEN)
def test_an_edit_that_no_digest_sees_is_not_resumed(tmp_path, set_shift, source):
    out = tmp_path / "out"
    set_shift(1.0)
    run(out, defined(source))
    assert run(out, defined(source), {"trials": 5}).computed == 2
    before = stored(out)
    set_shift(1.1)
    with pytest.raises(es.InputError, match=r"trial 0 of schemes\.chips had \w+ .* and now gives"):
        run(out, defined(source), {"trials": 6})
    assert stored(out) == before


def test_a_difference_of_rounding_resumes(tmp_path, set_shift):
    set_shift(1.0)
    run(tmp_path / "out", defined(HIDDEN["getattr"]))
    set_shift(1.000001)
    assert run(tmp_path / "out", defined(HIDDEN["getattr"])).computed == 0


def test_another_processor_may_move_a_trial_further_and_is_named(tmp_path, set_shift, monkeypatch):
    def resume(shift):
        set_shift(shift)
        return run(tmp_path / "out", defined(HIDDEN["getattr"]))

    resume(1.0)
    with pytest.raises(es.InputError, match="do not repeat"):
        resume(1.005)
    monkeypatch.setitem(versions_in_use(), "processor", "another")
    with pytest.warns(UserWarning, match="from another kind of processor"):
        assert resume(1.005).computed == 0
    with pytest.raises(es.InputError, match="do not repeat"):
        resume(1.2)


@pytest.mark.parametrize(
    ("sweep", "shows"),
    [
        ({"channel.noise_power": [0, 1e-3, 1e-2]}, "seen.channel_noise_variance > 0"),
        ({"channel.noise_power": [1e-3, 0, 1e-2]}, "seen.channel_noise_variance == 0"),
        ({"slots": [8, 16], "network.nodes": [32, 128, 64]}, "len(seen.offset) > 64"),
    ],
)
def test_an_edit_that_shows_at_one_end_of_a_sweep_is_not_resumed(tmp_path, set_shift, sweep, shows):
    source = (
        f"import helper\ndef decoder(seen): return seen.offset + helper.SHIFT * np.any({shows})"
    )
    set_shift(1.0)
    assert run(tmp_path / "out", defined(source), {"sweep": sweep, "trials": 1}).failures.empty
    set_shift(2.0)
    with pytest.raises(es.InputError, match="do not repeat"):
        run(tmp_path / "out", defined(source), {"sweep": sweep, "trials": 1})


def test_functions_from_one_factory_are_numbered_in_the_tables():
    def shifted(shift):
        return lambda seen: seen.offset + shift

    decoders = [shifted(1), "linear", shifted(2)]
    sweep = {"sweep": {"slots": [8, 16], "schemes.chips.decoder": decoders}, "trials": 1}
    labels = run(None, "linear", sweep).summary()["schemes.chips.decoder"]
    assert labels[::2].tolist() == ["<<lambda>> 1", "linear", "<<lambda>> 2"] * 2


def test_a_decoder_that_now_fails_is_not_resumed(tmp_path, set_shift):
    set_shift(1.0)
    run(tmp_path / "out", defined(HIDDEN["getattr"]))
    set_shift(None)
    with pytest.raises(es.InputError, match="had a result and now fails with TypeError"):
        run(tmp_path / "out", defined(HIDDEN["getattr"]))


def test_an_edit_that_the_digest_sees_is_named(tmp_path):
    run(tmp_path, defined(SOURCE))
    assert run(tmp_path, defined(SOURCE)).computed == 0
    with pytest.raises(es.InputError, match=r"schemes\.chips\.decoder was <Decoder>"):
        run(tmp_path, defined(SOURCE.replace("0.5", "0.6")))


def test_swept_functions_with_one_digest_keep_their_own_rows_and_replays(tmp_path):
    def shifted(shift):
        decoder = defined("def decoder(seen): return seen.offset + decoder.shift")
        decoder.shift = shift
        return decoder

    def sweep(*shifts):
        changes = {"sweep.schemes.chips.decoder": list(map(shifted, shifts)), "trials": 1}
        return run(tmp_path, "linear", changes).trials.query("scheme == 'chips'")["mse"].tolist()

    assert digest(shifted(1.0)) == digest(shifted(9.0))
    played = es.simulate(small(), "chips")
    errors = [np.mean((played.observation.offset + shift - played.truth) ** 2) for shift in (1, 9)]
    assert sweep(1.0, 9.0) == pytest.approx(errors)
    with pytest.raises(es.InputError, match="do not repeat"):
        sweep(1.0, 8.0)
