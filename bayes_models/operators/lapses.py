"""Lapses: P(j) = lapse[j] + (1 - sum of lapse) p(j), in a graph and in the hand-written kernels."""

import pytensor.tensor as pt

from bayes_models.compiler.emitter import Buffer, Value, declare, loop
from bayes_models.compiler.operands import Numeric, maximum
from bayes_models.compiler.tensor_math import Tensor, safe_log
from bayes_models.operators.spaces import Space


def mix_response_lapses(log_probabilities: Tensor, rates: Tensor) -> Tensor:
    """The last axis of both is the response."""
    log_remainder = safe_log(1 - rates.sum(-1, keepdims=True))
    return pt.logaddexp(log_probabilities + log_remainder, safe_log(rates))


class LapseRates:
    """The `rate_count` rates at `index`: none, one for a uniform guess, or one for each response.

    `index` is a scalar, or has an entry for each lane.
    """

    def __init__(
        self, parameters: Buffer, index: Value, rate_count: int, response_count: int, space: Space
    ) -> None:
        self._parameters = parameters
        self._index = index
        self._rate_count = rate_count
        self._guess_weight = rate_count / response_count
        self._space = space
        remainder = declare(1.0, index.width)
        with loop(0, rate_count) as offset:
            remainder.set(remainder - parameters.gather(index + offset))
        # Rates that sum to 1 may exceed it by rounding.
        self.no_lapse_probability = maximum(remainder.get(), 0.0)

    def _get_index(self, response: Numeric) -> Value:
        return self._index + response if self._rate_count > 1 else self._index

    def scale_by_remainder(self, value: Value) -> Value:
        """Multiply `value` by the probability of no lapse."""
        if not self._rate_count:
            return value
        return self._space.multiply(value, self._space.from_linear(self.no_lapse_probability))

    def mix_probability(self, probability: Value, response: Numeric) -> Value:
        if not self._rate_count:
            return probability
        guess = self._parameters.gather(self._get_index(response)) * self._guess_weight
        return self._space.add(self.scale_by_remainder(probability), self._space.from_linear(guess))

    def add_gradient(
        self, gradient: Buffer, response: Value, inverse: Value, state_ratio: Value
    ) -> None:
        """`inverse` is 1 / the mixed probability, and `state_ratio` the unmixed one times that."""
        if not self._rate_count:
            return
        gradient.scatter(self._get_index(response), inverse * self._guess_weight, is_increment=True)
        with loop(0, self._rate_count) as offset:
            gradient.scatter(self._index + offset, -state_ratio, is_increment=True)
