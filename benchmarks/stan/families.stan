// The other recursions, for timing their gradients. Each subject has their own parameters.
functions {
  // Recognition with one rate and an exponential kernel; `distance` is between stimuli.
  real recognition(array[] int stimulus, array[] int response, matrix distance, real theta, real width) {
    int M = rows(distance);
    array[M] vector[M] gain;
    array[M] vector[M] retention;
    for (k in 1:M) {
      gain[k] = theta * exp(col(distance, k) * (-1 / width));
      retention[k] = 1 - gain[k];
    }
    // Each row is held as a scale times unscaled entries, so that a trial costs O(M).
    array[M] vector[M] unscaled = rep_array(rep_vector(1.0 / M, M), M);
    vector[M] scale = rep_vector(1, M);
    vector[size(stimulus)] probability;
    for (t in 1:size(stimulus)) {
      int k = stimulus[t];
      probability[t] = scale[k] * unscaled[response[t], k];
      scale = scale .* retention[k];
      unscaled[k] += gain[k] ./ scale;
      if (t % 100 == 0) {
        for (j in 1:M) unscaled[j] = unscaled[j] .* scale;
        scale = rep_vector(1, M);
      }
    }
    return sum(log(probability));
  }

  // KernelLearner in one dimension: each trial updates the state at all later stimuli.
  real kernel_learner(array[] int stimulus, array[] int response, data vector x, real theta, real width) {
    int T = size(stimulus);
    vector[T] probability;
    vector[T] later = rep_vector(0.5, T);
    for (t in 1:T) {
      probability[t] = later[t];
      if (t < T) {
        vector[T - t] w = theta * exp(abs(x[t + 1:] - x[t]) * (-1 / width));
        later[t + 1:] = fma(w, (stimulus[t] - 1) - later[t + 1:], later[t + 1:]);
      }
    }
    array[T] int second;
    for (t in 1:T) second[t] = response[t] - 1;
    return bernoulli_lpmf(second | probability);
  }

  real criterion(array[] int stimulus, array[] int response, real leak, real step_size, real half) {
    int T = size(stimulus);
    vector[T] trace;
    array[T] int second;
    real h = 0;
    for (t in 1:T) {
      trace[t] = h;
      second[t] = response[t] - 1;
      h = fma(leak, h, (response[t] == stimulus[t]) * (2 * response[t] - 3));
    }
    return bernoulli_logit_lpmf(second | fma(step_size, trace, half * (2 * to_vector(stimulus) - 3)));
  }
}
data {
  int<lower=1, upper=3> family;
  int<lower=1> S;
  int<lower=1> T;
  int<lower=1> M;
  array[S, T] int stimulus;
  array[S, T] int response;
  array[S] vector[T] x;
  matrix[M, M] distance;
}
parameters {
  matrix[S, 3] effect;
}
model {
  to_vector(effect) ~ normal(0, 3);
  for (s in 1:S) {
    real rate = inv_logit(effect[s, 1]);
    real scale_parameter = exp(effect[s, 2]);
    if (family == 1) target += recognition(stimulus[s], response[s], distance, rate, scale_parameter);
    else if (family == 2) target += kernel_learner(stimulus[s], response[s], x[s], rate, scale_parameter);
    else target += criterion(stimulus[s], response[s], rate, scale_parameter, effect[s, 3]);
  }
}
