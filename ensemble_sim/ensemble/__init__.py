"""The SimPy model: nodes, fusion center and the round."""
