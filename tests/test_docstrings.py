"""Every public name has a valid numpydoc docstring, and its example prints what it shows."""

import doctest
import functools
import inspect
import pkgutil
from importlib import import_module

import pytest
from numpydoc.validate import validate

import bayes_models as bm
from bayes_models.models.base import Model
from bayes_models.specification.model_spec import ModelSpec

# The summary follows the opening quotes; an extended summary and See Also are optional.
IGNORED_CHECKS = {"GL01", "ES01", "SA01"}
# The interface between a model and the lower layers.
INTERNAL_MEMBERS = {*dir(ModelSpec), "get_prior_names"}


def list_members(name, excluded=()):
    return [
        f"{name}.{member}"
        for member, value in vars(pkgutil.resolve_name(f"bayes_models.{name}")).items()
        if not member.startswith("_") and member not in excluded and hasattr(value, "__get__")
    ]


def list_public_names():
    names = []
    for name in bm.__all__:
        value = getattr(bm, name)
        if inspect.ismodule(value):
            module_name = value.__name__.removeprefix("bayes_models.")
            names += [f"{module_name}.{member}" for member in value.__all__]
        elif callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
            names.append(name)
    for name in ("Concepts", "Fit", "Table", "Trials"):
        names += list_members(name)
    for name in ("models.base.Model", "CustomModel"):
        names += list_members(name, INTERNAL_MEMBERS)
    return names


PUBLIC_NAMES = list_public_names()


@pytest.fixture(scope="module", autouse=True)
def _cache_fits():
    """Sample once for all the examples that make the same call."""
    fits = {}
    fit_model = Model.fit

    def fit_once(model, trials, **options):
        key = repr((model, options, bm.read_trials(trials).table.to_csv()))
        if key not in fits:
            fits[key] = fit_model(model, trials, **options)
        return fits[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "fit", functools.wraps(fit_model)(fit_once))
        yield


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_docstring_passes_numpydoc_validation(name):
    errors = dict(validate(f"bayes_models.{name}")["errors"])
    assert {code: errors[code] for code in errors.keys() - IGNORED_CHECKS} == {}


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_docstring_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    member = pkgutil.resolve_name(f"bayes_models.{name}")
    namespace = vars(inspect.getmodule(member) or bm).copy()
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(member), namespace, name, None, 0)
    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted > 0
    assert results.failed == 0


def test_examples_of_internal_names_print_what_they_show():
    public_docstrings = {
        pkgutil.resolve_name(f"bayes_models.{name}").__doc__ for name in PUBLIC_NAMES
    }
    runner = doctest.DocTestRunner(verbose=False)
    for module in pkgutil.walk_packages(bm.__path__, "bayes_models."):
        if not module.name.endswith("__main__"):
            for example in doctest.DocTestFinder().find(import_module(module.name)):
                if example.docstring not in public_docstrings:
                    assert runner.run(example).failed == 0, example.name
