"""A scheme and a decoder of one's own, swept on two workers beside the built-in ones.

python analysis/studies/own_scheme.py
"""

import numpy as np
from sklearn.linear_model import OrthogonalMatchingPursuitCV

import ensemble_sim as es


def sparse_signs(seed: int, briefing: es.Briefing) -> np.ndarray:
    """Random signs, with each node silent in three slots of four."""
    shape = (briefing.slots, briefing.deployment.nodes)
    return np.random.default_rng(seed).choice([-1.0, 0.0, 1.0], shape, p=[0.125, 0.75, 0.125])


def pursuit(observation: es.Observation) -> np.ndarray:
    basis = es.make_basis("haar", observation.layout)
    dictionary = basis.analyze(observation.projections.toarray())
    model = OrthogonalMatchingPursuitCV(fit_intercept=False, max_iter=len(dictionary) // 3)
    return observation.offset + basis.synthesize(model.fit(dictionary, observation.centered).coef_)


if __name__ == "__main__":
    scenario = es.load("blocks").replace(
        {
            "trials": 10,
            "schemes.auto": "rademacher",
            "schemes.sparse": {"kind": sparse_signs},
            "schemes.sparse with pursuit": {"kind": sparse_signs, "decoder": pursuit},
            "sweep.slots": [100, 200, 400],
        }
    )
    results = es.run(scenario, out="results/own-scheme", workers=2, progress=True)
    print(results.summary().pivot(index="slots", columns="scheme", values="mse").round(3))
