"""A scenario that runs in milliseconds, and ways to run the command."""

import subprocess
import sys
import tomllib

import ensemble_sim as es

TOML = """
seed = 3
trials = 4
slots = 24

[field]
kind = "blocks"

[network]
nodes = 64

[channel]
noise_power = "-90 dBm"

[power]
total = "-70 dBm"

[schemes.chips]
kind = "rademacher"
decoder = "linear"

[schemes.points]
kind = "points"
decoder = "linear"
"""
COMMAND = [sys.executable, "-m", "ensemble_sim"]


def small(changes=None):
    return es.load(tomllib.loads(TOML)).replace(changes or {})


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
    )
