import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd
import psutil
import pymc as pm
import pytest
from scipy import stats
from scipy.signal import lfilter

import bayes_models as bm
from bayes_models.common import workers
from bayes_models.inference import fitting
from bayes_models.specification.bound_model import BoundModel
from bayes_models.studies import calibration, checkpoint, parameter_index, sensitivity
from bayes_models.studies.runner import Runner, RunResult
from bayes_models.studies.scenario import Scenario

DESIGN = bm.designs.bernoulli(subjects=8, trials=300, p=0.7)
SHORT_DESIGN = bm.designs.bernoulli(subjects=8, trials=60, p=0.7)
MODEL = bm.TwoChoice(start="uniform")
STUDY_OPTIONS = {"seed": 1, "draws": 150, "tune": 100, "chains": 1, "progress": False}
TRUE_VALUES = {"theta": [0.2, 0.1], "eta": 0.3}


@pytest.fixture(scope="module")
def thread_executor():
    """An in-process executor, so that the compiled models are loaded only once."""
    with ThreadPoolExecutor(1) as executor:
        yield executor


@pytest.fixture(scope="module")
def recovery_table(thread_executor):
    return bm.recover(
        MODEL, DESIGN, runs=4, executor=thread_executor, **STUDY_OPTIONS, **TRUE_VALUES
    )


def fit_short_chains(model, trials, draws=400):
    sampler_config = fitting.SamplerConfig(
        seed=1, draws=draws, tune=150, chains=2, target_accept=0.9, cores=1
    )
    return bm.Fit(fitting.sample_posterior(model, trials, sampler_config))


def make_stub_task(callback=lambda run_index: None):
    """Return a task that calls `callback` with the run index and draws one number."""

    class StubTask:
        def describe_inputs(self):
            return {"stub": 1}

        def __call__(self, seed):
            callback(seed.spawn_key[0])
            value = np.random.default_rng(seed).random()
            return RunResult.from_values(seed.spawn_key[0] != 0, {"value": value})

    return StubTask()


def run_stub_study(task, run_count=4, seed=1, out=None, executor=None):
    (results,), notes = Runner(run_count, seed, out, executor, False).run_tasks("stub", [task])
    return results, notes


def test_recovery_compares_estimates_with_fixed_true_values(recovery_table):
    assert not recovery_table.duplicated(["run", "subject", "parameter"]).any()
    assert len(recovery_table) == 4 * 9 * 4
    assert (recovery_table["subject"].isna() == (recovery_table["level"] == "group")).all()
    expected = {"theta[1]": 0.2, "theta[2]": 0.1, "bias": np.log(0.1 / 0.2), "eta": 0.3}
    np.testing.assert_allclose(recovery_table["truth"], recovery_table["parameter"].map(expected))
    assert (
        recovery_table["truth"].between(recovery_table["lower"], recovery_table["upper"]).mean()
        > 0.75
    )
    eta = recovery_table.query("level == 'subject' and parameter == 'eta'")
    summary = recovery_table.summary.set_index(["level", "parameter"]).loc["subject", "eta"]
    assert summary["bias"] == pytest.approx(eta["mean"].mean() - 0.3)
    assert summary["error"] == pytest.approx(np.linalg.norm(eta["mean"] - 0.3) / np.sqrt(32))
    assert summary["error"] < 0.06
    assert [ax.get_title().split(":")[0] for ax in recovery_table.plot()] == list(expected)


def test_truths_from_the_prior_are_recovered_and_written(thread_executor, tmp_path):
    table = bm.recover(
        bm.TwoChoice(), DESIGN, runs=5, out=tmp_path, executor=thread_executor, **STUDY_OPTIONS
    )
    written = pd.read_csv(tmp_path / "recovery.csv")
    columns = ["truth", "mean", "lower", "upper"]
    np.testing.assert_allclose(written[columns], table[columns])
    assert written["subject"].isna().sum() == 5 * 8
    theta = written.query("level == 'subject' and parameter == 'theta[1]'")
    correlation = stats.pearsonr(theta["truth"], theta["mean"]).statistic
    assert table.summary["correlation"][0] == pytest.approx(correlation)
    assert correlation > 0.8
    assert set(written.query("level == 'subject' and parameter == 'novice'")["truth"]) == {0, 1}
    with pytest.raises(bm.InputError, match="different study: see truth"):
        bm.recover(bm.TwoChoice(), DESIGN, out=tmp_path, eta=0.3, **STUDY_OPTIONS)
    with pytest.raises(bm.InputError, match="different study: see design"):
        bm.recover(bm.TwoChoice(), SHORT_DESIGN, out=tmp_path, **STUDY_OPTIONS)


def tabulate_truth(model, design, **truths):
    scenario = Scenario(model, design, fitting.SamplerConfig(), truths)
    index = scenario.build_parameter_index()
    simulation = scenario.simulate_responses(np.random.default_rng(0))
    truth = index.flatten_truth(simulation.compute_truth())
    return index.keys.assign(truth=truth).dropna(subset="truth")


def test_fixed_slopes_and_subject_values_are_reported_as_true_values():
    design = SHORT_DESIGN.assign(pay=np.arange(len(SHORT_DESIGN)) % 2 * 3.0)
    model = bm.TwoChoice(start="uniform", bias="1 + pay")
    slope_truth = tabulate_truth(model, design, bias={"Intercept": 0.1, "pay": 0.2})
    np.testing.assert_allclose(
        slope_truth.query("parameter == 'bias_slope[pay]'")["truth"], [0.2] * 9
    )
    subject_rows = slope_truth[
        (slope_truth["subject"] == "s01") & slope_truth["parameter"].str.startswith("bias[")
    ]
    np.testing.assert_allclose(subject_rows["truth"], [0.1, 0.7])
    etas = np.linspace(0.1, 0.8, 8)
    subject_truth = tabulate_truth(MODEL, SHORT_DESIGN, eta=etas)
    np.testing.assert_allclose(subject_truth.query("parameter == 'eta'")["truth"], etas)


def test_a_fit_takes_its_defaults_from_the_design_and_not_from_simulated_responses():
    design = bm.designs.concepts(bm.Concepts([1], [-1], 1), subjects=2, trials=5)
    scenario = Scenario(bm.ProbabilityJudgement(), design, fitting.SamplerConfig())
    assert scenario.model.resolve_defaults(design.assign(probability=0.5)).resolution == 0.01


def test_runs_do_not_depend_on_the_workers(recovery_table):
    table = bm.recover(MODEL, DESIGN, runs=2, **STUDY_OPTIONS, **TRUE_VALUES)
    pd.testing.assert_frame_equal(table, recovery_table[recovery_table["run"] <= 2])


def test_a_study_resumes_and_retries_failed_or_corrupt_runs(thread_executor, tmp_path):
    output_directory = tmp_path / "study"
    log_directory = tmp_path / "log"
    first_results, notes = run_stub_study(
        make_stub_task(lambda index: 1 / (index - 2)), 4, None, output_directory, thread_executor
    )
    assert [run.status for run in first_results] == [
        "not converged",
        "converged",
        "failed",
        "converged",
    ]
    assert "2 converged, 1 not converged, 1 failed" in notes[0]
    assert "ZeroDivisionError" in notes[-1]
    (output_directory / "runs" / "0-0002.json").write_text('{"status": "conv')
    log_directory.mkdir()
    resumed_results, _ = run_stub_study(
        make_stub_task(lambda index: (log_directory / str(index)).touch()),
        5,
        None,
        output_directory,
        thread_executor,
    )
    assert sorted(path.name for path in log_directory.iterdir()) == ["1", "2", "4"]
    assert (
        resumed_results
        == run_stub_study(
            make_stub_task(),
            5,
            checkpoint.read_json(output_directory / "study.json")["seed"],
            None,
            thread_executor,
        )[0]
    )
    assert len({run.values["value"] for run in resumed_results}) == 5
    with pytest.raises(bm.InputError, match="different study: see seed"):
        run_stub_study(make_stub_task(), 5, 2, output_directory, thread_executor)
    with pytest.raises(bm.InputError, match=r"Every run failed.*ZeroDivisionError"):
        run_stub_study(make_stub_task(lambda _: 1 / 0), executor=thread_executor)


def test_a_failed_run_keeps_its_rows(thread_executor, monkeypatch):
    original_fit = fitting.sample_posterior
    should_succeed = iter([False, True])
    monkeypatch.setattr(
        fitting,
        "sample_posterior",
        lambda *args: original_fit(*args) if next(should_succeed) else 1 / 0,
    )
    table = bm.recover(MODEL, SHORT_DESIGN, runs=2, executor=thread_executor, **STUDY_OPTIONS)
    failed = table[table["run"] == 1]
    assert len(failed) == len(table) / 2
    assert (failed["status"] == "failed").all()
    assert failed["mean"].isna().all()
    assert table.summary["n"][0] == 8
    assert len(table.plot()) == 7


def test_closing_cancels_queued_calls_on_a_user_executor(tmp_path):
    function = workers.serialize_function(
        lambda index: (tmp_path / str(index)).touch() or time.sleep(0.05)
    )
    calls = {index: workers.Call(function, index) for index in range(100)}
    with ThreadPoolExecutor(1) as pool, closing(workers.iterate_results(calls, pool)) as results:
        next(results)
    assert len(list(tmp_path.iterdir())) < 50


UNGUARDED_SCRIPT = """
import signal, sys, time
from bayes_models.studies.runner import Runner, RunResult

class SlowTask:
    def describe_inputs(self):
        return {}
    def __call__(self, seed):
        time.sleep(600 * seed.spawn_key[0])
        return RunResult.from_values(True, {})

signal.signal(signal.SIGINT, signal.default_int_handler)
Runner(8, 1, sys.argv[1], None, False).run_tasks("slow", [SlowTask()])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT to a process group")
def test_ctrl_c_stops_an_unguarded_script_and_keeps_completed_runs(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen(
        [sys.executable, script, tmp_path],
        start_new_session=True,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            while not (tmp_path / "runs" / "0-0001.json").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            children = psutil.Process(process.pid).children()
            os.killpg(process.pid, signal.SIGINT)
            # The workers share this pipe, so it closes only once they have exited too.
            stderr_text = process.communicate(timeout=30)[1].decode()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert children
    assert stderr_text.strip().endswith("KeyboardInterrupt")
    assert stderr_text.count("Traceback") == 1


def make_custom_model_class(gain):
    class BiasedModel(bm.CustomModel):
        weight: object = bm.free()

        def initial(self, stimuli, responses):
            return [0.0]

        def logits(self, state, trial, p, xp):
            return gain * p.weight * trial.stimulus

        def step(self, state, trial, p, xp):
            return state

    return BiasedModel


def test_a_model_that_workers_cannot_import_is_serialized_by_value():
    design = bm.designs.sequence([1, 2]).with_responses([0, 0])
    model = make_custom_model_class(2.0)()
    function = workers.serialize_function(
        lambda weight: model.log_likelihood(design, weight=weight)
    )
    ((_, log_likelihood),) = workers.iterate_results({0: workers.Call(function, 0.5)}, None)
    np.testing.assert_allclose(np.exp(log_likelihood), stats.logistic.cdf([1, -1]))


# This breaks the local pool, so it follows the tests that can share its workers.
def test_a_run_that_crashes_its_worker_is_the_only_failure():
    results, notes = run_stub_study(make_stub_task(lambda index: index == 2 and os._exit(1)), 6)
    assert [index for index, run in enumerate(results) if run.status == "failed"] == [2]
    assert "crash of its worker process" in notes[-1]


def test_an_edit_to_a_users_model_makes_a_different_study():
    model_class = make_custom_model_class(1.0)
    fingerprint = checkpoint.fingerprint_model(model_class())
    assert checkpoint.fingerprint_model(make_custom_model_class(1.0)()) == fingerprint
    model_class.step = lambda self, state, trial, p, xp: state + 1
    assert checkpoint.fingerprint_model(model_class()) != fingerprint


def test_the_fingerprint_of_trials_depends_on_their_coordinates():
    table = bm.designs.concepts(bm.Concepts([1, 0], [-1, 0], 1), subjects=2, trials=5).table
    variants = [bm.Trials(table, coordinates=names) for names in (None, "x", "y", ())]
    assert len(set(map(checkpoint.fingerprint_trials, variants))) == 4


def test_a_checkpoint_in_the_format_of_version_0_1_0_resumes(tmp_path):
    sampler = {
        "seed": None,
        "draws": 150,
        "tune": 100,
        "chains": 1,
        "target_accept": None,
        "cores": 1,
        "progress": False,
        "is_for_prediction": False,
    }
    manifest = {
        "study": "recovery",
        "model": ["TwoChoice()"],
        "truth": ["TwoChoice(eta=0.3)"],
        "design": ["60c8f01b05b8b580"],
        "sampler": [sampler],
        "version": version("bayes-models"),
        "seed": 1,
    }
    values = {"truth": 0.3, "mean": 0.25, "lower": 0.2, "upper": 0.4}
    run = {"status": "converged", "values": values, "reason": ""}
    (tmp_path / "study.json").write_text(json.dumps(manifest))
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "0-0001.json").write_text(json.dumps(run))
    table = bm.recover(bm.TwoChoice(), SHORT_DESIGN, runs=1, out=tmp_path, eta=0.3, **STUDY_OPTIONS)
    assert set(table["mean"]) == {0.25}


def test_dask_gives_the_same_study_though_a_worker_is_lost(recovery_table, tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "killed"
    log_directory = tmp_path / "pids"
    log_directory.mkdir()

    class CrashingModel(bm.TwoChoice):
        """Kills the first worker that fits it, in the middle of a run."""

        def build_likelihood_inputs(self, trials):
            if (trials.response >= 0).any():
                (log_directory / str(os.getpid())).touch()
                with suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    os._exit(1)
            return super().build_likelihood_inputs(trials)

    trials = MODEL.simulate(DESIGN, seed=1, **TRUE_VALUES)
    models = {
        "default": MODEL,
        "narrow": bm.TwoChoice(start="uniform", priors={"eta": {"sd": 0.1}}),
    }
    fits = {name: fit_short_chains(model, trials, 100) for name, model in models.items()}
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [socket for process in processes for socket in process.net_connections()]
        listeners = [socket for socket in sockets if socket.status == psutil.CONN_LISTEN]
        assert {socket.laddr.ip for socket in listeners} == {"127.0.0.1"}
        executor = client.get_executor()
        table = bm.recover(
            CrashingModel(start="uniform"),
            DESIGN,
            runs=2,
            executor=executor,
            **STUDY_OPTIONS,
            **TRUE_VALUES,
        )
        comparison = bm.compare(fits, holdout="later", executor=executor)
        with pytest.raises(bm.InputError, match="get_executor"):
            run_stub_study(make_stub_task(), executor=client)
    assert marker.exists()
    assert len({int(path.name) for path in log_directory.iterdir()} - {os.getpid()}) >= 2
    pd.testing.assert_frame_equal(table, recovery_table[recovery_table["run"] <= 2])
    pd.testing.assert_frame_equal(comparison, bm.compare(fits, holdout="later"))


@pytest.mark.parametrize("case", ["autocorrelated", "tied"])
def test_ranks_of_an_exact_posterior_are_uniform(case):
    rng = np.random.default_rng(0)
    if case == "tied":
        truth = rng.poisson(0.7, 1500)
        posterior = rng.poisson(0.7, (2, 50, 1500))
    else:
        noise = rng.normal(size=(2, 400, 1500)) * np.sqrt(1 - 0.95**2)
        posterior = lfilter([1], [1, -0.95], noise, axis=1)[:, 200:]
        truth = rng.normal(size=1500)
    ranks = calibration.compute_ranks(truth, posterior, rng)
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    assert stats.binomtest(int((abs(ranks - 0.5) > 0.495).sum()), 1500, 0.01).pvalue > 0.01


def test_uniformity_tests_correct_for_multiplicity_and_detect_a_narrow_posterior():
    z = np.random.default_rng(0).normal(size=(300, 200))
    z[0] *= 1.5
    ranks = pd.DataFrame(
        {"parameter": np.arange(300).repeat(200), "rank": stats.norm.cdf(z).ravel()}
    ).assign(level="group", subject=None, truth=0, mean=0, lower=0, upper=0)
    tests = calibration.compute_uniformity_tests(ranks)
    assert (tests["p"][1:] < calibration.SIGNIFICANCE_LEVEL).any()
    assert tests.loc[~tests["passed"], "parameter"].tolist() == [0]


def test_calibration_passes_and_the_log_likelihood_detects_ignored_data(
    thread_executor, monkeypatch
):
    build_for_sampling = BoundModel.build_for_sampling

    def build_from_few_responses(bound_model):
        responses = np.where(
            np.arange(len(bound_model.trials)) % 60 < 2, bound_model.trials.response, -1
        )
        return build_for_sampling(
            BoundModel(bound_model.model, bound_model.trials.with_responses(responses))
        )

    correct_table = bm.calibrate(
        MODEL, SHORT_DESIGN, runs=6, executor=thread_executor, **STUDY_OPTIONS
    )
    assert correct_table.summary["passed"].all()
    assert len(correct_table.summary) == 9 * 4 + 3 + 1
    monkeypatch.setattr(BoundModel, "build_for_sampling", build_from_few_responses)
    incorrect_table = bm.calibrate(
        MODEL,
        SHORT_DESIGN,
        runs=6,
        executor=thread_executor,
        **STUDY_OPTIONS,
    )
    assert incorrect_table.summary.query("not passed")["parameter"].tolist() == ["log_likelihood"]
    assert any(note.startswith("Not calibrated") for note in incorrect_table.notes)
    assert incorrect_table.plot()[-1].get_title() == "log_likelihood: not uniform"


# The prior pins theta near 0, so this model never learns.
NON_LEARNING_MODEL = bm.TwoChoice(
    start="asymptote", priors={"theta": {"mean": -12, "sd": 0.1, "spread": 0.1}}
)
FAST_LEARNING_VALUES = {"theta": 0.5, "bias": 0, "eta": 0.5}


def test_model_recovery_finds_the_true_model(thread_executor):
    models = {"learning": MODEL, "static": NON_LEARNING_MODEL}
    truths = {"learning": FAST_LEARNING_VALUES}
    table = bm.recover_models(
        models, DESIGN, truths=truths, runs=2, executor=thread_executor, **STUDY_OPTIONS
    )
    assert len(table) == 2 * 2 * 2
    assert table.summary.index.tolist() == table.summary.columns.tolist() == list(models)
    np.testing.assert_array_equal(table.summary, np.eye(2))
    table.loc[:1, ["verdict", "status"]] = [np.nan, "failed"]
    cell_labels = [text.get_text() for text in table.plot().texts]
    assert cell_labels == ["50%", "0%", "50%", "0%", "100%", "0%"]


def test_more_trials_give_more_precision_and_power(thread_executor):
    table = bm.plan_design(
        MODEL,
        partial(bm.designs.bernoulli, p=0.7),
        subjects=8,
        trials=[20, 320],
        rival=NON_LEARNING_MODEL,
        holdout="trials",
        runs=2,
        executor=thread_executor,
        **STUDY_OPTIONS,
        **FAST_LEARNING_VALUES,
    )
    rows = table.query("level == 'group' and parameter == 'theta[1]'").set_index("trials")
    # Sixteen times the trials would quarter the width, were there no prior.
    assert 2 < rows["width"][20] / rows["width"][320] < 8
    assert rows["told_apart"][320] == 1
    assert len(table.plot()) == 3
    same_model_table = bm.plan_design(
        MODEL,
        SHORT_DESIGN,
        rival=MODEL,
        runs=1,
        executor=thread_executor,
        **STUDY_OPTIONS,
        **FAST_LEARNING_VALUES,
    )
    assert (same_model_table["told_apart"] == 0).all()


def test_subjects_are_fitted_separately_and_checkpointed(thread_executor, tmp_path, monkeypatch):
    design = bm.designs.bernoulli(subjects=2, trials=600, p=0.7)
    trials = MODEL.simulate(design, seed=1, theta=0.2, eta={"s01": 0.1, "s02": 0.6})
    with pytest.warns(bm.ConvergenceWarning, match="2 of 2 fits did not converge"):
        fits = bm.fit_subjects(
            MODEL, trials, out=tmp_path, executor=thread_executor, **STUDY_OPTIONS
        )
    assert [fit.trials.subjects for fit in fits.values()] == [("s01",), ("s02",)]
    etas = [float(fit.idata["posterior"]["eta"].mean()) for fit in fits.values()]
    assert etas == pytest.approx([0.1, 0.6], abs=0.12)
    (tmp_path / "runs" / "0002.nc").unlink()
    monkeypatch.setattr(fitting, "sample_posterior", lambda *_: 1 / 0)
    with pytest.warns(bm.ConvergenceWarning, match="'s02' failed with ZeroDivisionError"):
        resumed_fits = bm.fit_subjects(
            MODEL, trials, out=tmp_path, executor=thread_executor, **STUDY_OPTIONS
        )
    assert resumed_fits["s02"] is None
    pd.testing.assert_frame_equal(resumed_fits["s01"].summary(), fits["s01"].summary())


def test_power_scaling_detects_a_prior_data_conflict():
    trials = MODEL.simulate(DESIGN, seed=1, **TRUE_VALUES)
    default_fit = fit_short_chains(MODEL, trials)
    conflicting_fit = fit_short_chains(
        bm.TwoChoice(start="uniform", priors={"eta": {"mean": 0, "sd": 0.1, "spread": 0.02}}),
        trials,
    )
    tables = [bm.prior_sensitivity(fit) for fit in (default_fit, conflicting_fit)]
    diagnoses = [
        table.query("level == 'group' and parameter == 'eta'")["diagnosis"].item()
        for table in tables
    ]
    assert diagnoses == ["", sensitivity.CONFLICT]
    assert len(tables[0].plot()) == 2

    draws = default_fit.posterior.get_draws()
    first_draw = default_fit.idata["posterior"].isel(chain=0, draw=0)
    log_likelihood = MODEL.log_likelihood(trials, theta=first_draw["theta"], eta=first_draw["eta"])
    assert parameter_index.sum_log_likelihood(default_fit.posterior.bound_model, draws)[
        0
    ] == pytest.approx(log_likelihood.sum())
    graph = MODEL.build(trials)
    log_priors = [
        pm.logp(graph[name], draws[name][0]).sum().eval(mode="FAST_COMPILE")
        for name in ("coefficient", "spread")
    ]
    assert default_fit.posterior.bound_model.hierarchy.compute_top_level_log_prior(draws)[
        0
    ] == pytest.approx(sum(log_priors))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.recover(bm.TwoChoice, SHORT_DESIGN), "takes a model"),
        (
            lambda: bm.recover(MODEL, SHORT_DESIGN, runs=0),
            "runs= must be an integer of at least 1; got 0",
        ),
        (lambda: bm.recover(MODEL, SHORT_DESIGN, seed=-1), "seed= must be"),
        (lambda: bm.recover(MODEL, SHORT_DESIGN, eta=2), "from 0 to 1"),
        (lambda: bm.recover(MODEL, SHORT_DESIGN, etta=0.2), "has no 'etta'"),
        (lambda: bm.recover(MODEL, SHORT_DESIGN, executor=4), "executor= must be .*; got int"),
        (lambda: bm.recover(MODEL, SHORT_DESIGN, out=__file__), "Cannot write to"),
        (lambda: bm.calibrate(bm.TwoChoice(**TRUE_VALUES), SHORT_DESIGN), "nothing to fit"),
        (lambda: bm.recover_models([MODEL], SHORT_DESIGN), "two or more"),
        (lambda: bm.recover_models([MODEL, MODEL], SHORT_DESIGN), "same name"),
        (
            lambda: bm.recover_models(
                [MODEL, NON_LEARNING_MODEL], SHORT_DESIGN, truths=TRUE_VALUES
            ),
            "truths= maps",
        ),
        (
            lambda: bm.recover_models([MODEL, NON_LEARNING_MODEL], SHORT_DESIGN, holdout="x"),
            "holdout= must be",
        ),
        (lambda: bm.plan_design(MODEL, SHORT_DESIGN, trials=[10]), "cannot resize"),
        (lambda: bm.plan_design(MODEL, {}), "no designs"),
        (lambda: bm.fit_subjects("two-choice", SHORT_DESIGN), "takes a model"),
        (lambda: bm.prior_sensitivity(MODEL), "takes a fit"),
    ],
)
def test_invalid_input_is_rejected_before_any_run(call, message):
    with pytest.raises(bm.InputError, match=message):
        call()
