from bayes_models.cli import run

run()
