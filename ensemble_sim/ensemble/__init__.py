"""The simulation of a trial, in SimPy.

Start with `simulation`, which plays the rounds. It hands each round to `analog/` or `digital/`.
`world` holds the truth, and `knowledge` holds what the fusion center may use.
"""
