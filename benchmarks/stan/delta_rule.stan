// QLearning's posterior for two arms. With `centered` 0 it is non-centered, in hBayesDM's manner.
// The choices of a subject are scored in one vectorized statement, which is faster than one a trial.
data {
  int<lower=1> S;
  int<lower=1> T;
  array[S, T] int<lower=0, upper=1> response;
  array[S] vector[T] reward;
  vector[2] prior_mean;  // logit learning rate, log inverse temperature
  vector[2] prior_sd;
  vector[2] prior_spread;
  int<lower=0, upper=1> centered;
}
parameters {
  vector[2] mu;
  vector<lower=0>[2] sigma;
  array[2] vector[S] z;
}
transformed parameters {
  array[2] vector[S] effect;
  for (k in 1:2) effect[k] = centered ? z[k] : mu[k] + sigma[k] * z[k];
}
model {
  mu ~ normal(prior_mean, prior_sd);
  sigma ~ normal(0, prior_spread);
  for (k in 1:2) {
    if (centered) z[k] ~ normal(mu[k], sigma[k]);
    else z[k] ~ std_normal();
  }
  for (s in 1:S) {
    real rate = inv_logit(effect[1, s]);
    real first_value = 0.5;
    real second_value = 0.5;
    vector[T] difference;
    for (t in 1:T) {
      difference[t] = second_value - first_value;
      if (response[s, t]) second_value = fma(rate, reward[s, t] - second_value, second_value);
      else first_value = fma(rate, reward[s, t] - first_value, first_value);
    }
    response[s] ~ bernoulli_logit(exp(effect[2, s]) * difference);
  }
}
