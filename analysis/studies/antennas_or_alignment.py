"""Where aligning still beats an array: given more slots, or with very little power.

The first four rows radiate the same energy in a round, pilots included.
"""

import ensemble_sim as es

base = es.load("antennas").replace({"sweep": {}, "power.total": "0 dBm"})
names = ("aligned-matched", "aligned-chips", "unaligned-chips", "unaligned-cells")
base = base.replace({"schemes": {name: base.schemes[name] for name in names}})

array, slow = {"channel.antennas": 16}, {"slots": 256, "power.total": 1e-3 / 16}
spikes = {"field.kind": "spikes"}
faint = {"power.total": "-25 dBm", "channel.coherence_rounds": 10_000}
cases = {
    "smooth, 16 antennas and 16 slots": array,
    "smooth, 1 antenna and 256 slots": slow,
    "spikes, 16 antennas and 16 slots": array | spikes,
    "spikes, 1 antenna and 256 slots": slow | spikes,
    "smooth, 16 antennas, -5 dB and a channel that holds for long": array | faint,
}
for name, changes in cases.items():
    errors = es.run(base.replace(changes), workers=1).trials.groupby("scheme").nmse.mean()
    print(f"{name}:", ", ".join(f"{scheme} {errors[scheme]:.2g}" for scheme in names))
