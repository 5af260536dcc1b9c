"""Projections: the matrices of weights that map the readings to the slots of a round."""
