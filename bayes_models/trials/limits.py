"""Size limits of the tables that are read."""

from bayes_models.common.errors import InputError

LIMITS = {
    "bytes in one file": (4_000_000_000, "Check that this is the table of trials."),
    "trials": (20_000_000, "Check that each row is a trial, or read a part with where=."),
    "subjects": (20_000, "Check that subject= names the subjects and not a row identifier."),
    "responses": (
        200,
        "The response or feedback column probably holds times or ratings; "
        "name the column of choices with response= or feedback=.",
    ),
}


def validate_limit(quantity: str, count: int) -> None:
    limit, advice = LIMITS[quantity]
    if count > limit:
        raise InputError(f"There are {count:,} {quantity}, and the limit is {limit:,}. {advice}")


# For a model with a row for each stimulus.
MAX_STIMULUS_COUNT = 500
