"""Write format_3.nc. Do not run this again once format 3 has been released."""

from pathlib import Path

import bayes_models as bm

if __name__ == "__main__":
    design = bm.designs.bernoulli(3, 30, p=[0.25] * 4, correct=[1, 1, 2, 2], seed=1)
    trials = bm.Discrimination(start="uniform").simulate(design, theta=0.3, eta=0.3, seed=1)
    model = bm.Hybrid(coordinates="stimulus", waves=1, choice_trace=False, correlated=True)
    fit = model.fit(trials, seed=1, draws=10, tune=50, chains=2, target_accept=0.9, cores=1)
    fit.save(Path(__file__).with_name("format_3.nc"), overwrite=True)
