"""The built-in schemes, by kind."""

from ensemble_sim.model.catalog import Catalog

SCHEMES = Catalog(
    "scheme",
    "ensemble_sim.schemes",
    {
        "rademacher": "chips:RademacherScheme",
        "walsh": "chips:WalshScheme",
        "cells": "cells:Cells",
        "matched": "matched:Matched",
        "mean": "mean:MeanScheme",
        "points": "points:PointSampling",
        "placed": "placed:Placed",
        "scheduled": "scheduled:Scheduled",
        "pca": "learned:Pca",
        "ica": "learned:Ica",
        "uca": "learned:Uca",
        "weights": "weights:GivenWeights",
        "tdma": "digital:Tdma",
        "tree": "digital:Tree",
        "hybrid": "digital:Hybrid",
    },
)
