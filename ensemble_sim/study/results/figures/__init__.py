"""Which of a study's numbers each figure shows. The drawing itself is in `ensemble_sim.plots`."""
