"""Simulate wireless sensor ensembles that add up projections of a field over the air.

Start with `load` and `run` for a whole study, `simulate` for one round, or `reconstruct` to decode
samples of your own. `__init__.pyi` lists every public name.

Examples
--------
>>> import ensemble_sim as es
>>> results = es.run(es.load("blocks").replace({"trials": 2}))
>>> results.summary()["scheme"].tolist()
['paper', 'points']
"""

import lazy_loader

__version__ = "0.3.0"

# Each name is imported when it is first used, so that the command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
