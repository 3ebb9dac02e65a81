BIN := .venv/bin
# Each worker would otherwise start a thread for every core.
export OMP_NUM_THREADS := 1

.PHONY: demo test lint validate bench notebooks

demo: .venv/.core
	$(BIN)/bayes-models analyze data/two_choice.csv --out demo --overwrite --seed 1 \
		--models two-choice static-choice

test: lint
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# MODEL=TwoChoice runs only the calibration and the convergence of that model.
validate: .venv/.test
	MODEL="$(MODEL)" $(BIN)/pytest -q -s -m validate \
		$(if $(MODEL),tests/validate/test_calibration.py tests/validate/test_convergence.py)

# PART="sampling gradients" runs only those parts.
bench: .venv/.bench $(if $(CMDSTAN),,.stan)
	$(BIN)/python -m benchmarks $(PART)

notebooks: .venv/.test
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

.venv/.core: pyproject.toml .python-version
	sh scripts/setup.sh
	touch $@

.venv/.test .venv/.bench: pyproject.toml .python-version
	sh scripts/setup.sh $(subst .venv/.,,$@)
	touch $@

.stan:
	@command -v micromamba >/dev/null || \
		{ echo "The benchmarks need CmdStan: install micromamba, or set CMDSTAN." >&2; exit 1; }
	micromamba create --yes --quiet --prefix ./.stan --channel conda-forge cmdstan
