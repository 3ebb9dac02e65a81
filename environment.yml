# From this folder: conda env create -f environment.yml. The dependencies are in pyproject.toml.
name: bayes-models
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .
