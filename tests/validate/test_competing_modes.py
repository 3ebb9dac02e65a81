"""Default fits to generated groups with competing modes, against quadrature."""

import pytest
from competing_modes import MODEL, generate_case

pytestmark = [
    pytest.mark.validate,
    pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning"),
]


def test_converged_fits_give_each_mode_its_mass():
    converged_errors = []
    for seed in range(30):
        trials, exact = generate_case(seed)
        fit = MODEL.fit(trials, seed=seed, progress=False)
        error = exact.compute_max_error(fit)
        print(
            f"\n{seed}: {len(trials.subjects)} subjects, error {error:.3f}, "
            f"{fit.settings['sampling_seconds']:.0f} s, {fit.settings['modes']['status']}. "
            f"{fit.diagnostics}",
            flush=True,
        )
        if fit.diagnostics.converged:
            converged_errors.append(error)
    assert max(converged_errors) < 0.1
    assert len(converged_errors) >= 27
