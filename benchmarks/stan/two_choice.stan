// TwoChoice's posterior. With `recenter` 0 it is non-centered, in hBayesDM's manner; with 1 it
// takes this package's coordinates.
data {
  int<lower=1> S;
  int<lower=1> N;
  array[S + 1] int boundaries;  // subject s has trials boundaries[s] + 1 to boundaries[s + 1]
  array[N] int<lower=0, upper=1> is_first;  // stimulus
  array[N] int<lower=0, upper=1> is_first_response;
  int<lower=0, upper=1> from_asymptote;
  vector[3] prior_mean;  // logit rate, bias, logit eta
  vector[3] prior_sd;
  vector[3] prior_spread;
  int<lower=0, upper=1> recenter;
  matrix[S, 3] precision;
  matrix[S, 3] weighted_mean;
}
transformed data {
  int K = S > 1 ? 3 : 0;  // one subject has no group
  vector[S] proportion;
  for (s in 1:S) proportion[s] = mean(to_vector(is_first[boundaries[s] + 1:boundaries[s + 1]]));
}
parameters {
  vector[3] m;
  vector<lower=0>[K] sigma;
  matrix[S, K] z;
}
transformed parameters {
  vector[3] mu = m;
  matrix[S, 2] theta;
  vector[S] bias;
  vector[S] eta;
  real log_prior_terms = 0;
  for (k in 1:K * recenter) {
    vector[S] weight = inv(1 + col(precision, k) * square(sigma[k]));
    real total = inv_square(prior_sd[k]) + dot_product(weight, col(precision, k));
    mu[k] = (prior_mean[k] / square(prior_sd[k]) + dot_product(weight, col(weighted_mean, k))) / total
            + m[k] / sqrt(total);
    log_prior_terms -= log(total) / 2;
  }
  {
    matrix[S, 3] effect = rep_matrix(mu', S);
    for (k in 1:K) {
      vector[S] raw = col(z, k);
      if (recenter) {
        vector[S] width = sqrt(1 + col(precision, k) * square(sigma[k]));
        raw = (raw - sigma[k] * (col(precision, k) * mu[k] - col(weighted_mean, k)) ./ width) ./ width;
        log_prior_terms -= sum(log(width));
      }
      log_prior_terms += std_normal_lpdf(raw);
      effect[:, k] += sigma[k] * raw;
    }
    vector[S] odds = exp(col(effect, 1));
    bias = col(effect, 2);
    eta = inv_logit(col(effect, 3));
    vector[S] scale = odds ./ (1 + odds .* exp(abs(bias) / 2));
    theta = append_col(scale .* exp(-bias / 2), scale .* exp(bias / 2));
  }
}
model {
  target += normal_lupdf(mu | prior_mean, prior_sd);
  sigma ~ normal(0, prior_spread[1:K]);
  target += log_prior_terms;
  for (s in 1:S) {
    real gain = theta[s, 1];
    real transfer_gain = gain * eta[s];
    real retention_1 = 1 - gain;
    real transfer_retention_1 = 1 - transfer_gain;
    real retention_2 = 1 - theta[s, 2];
    real transfer_retention_2 = 1 - theta[s, 2] * eta[s];
    real b = (1 - proportion[s]) / proportion[s] * exp(bias[s]);
    real hit = from_asymptote ? inv(1 + b * eta[s]) : 0.5;
    real false_alarm = from_asymptote ? eta[s] / (b + eta[s]) : 0.5;
    int start = boundaries[s];
    vector[boundaries[s + 1] - start] probability;
    for (t in 1:rows(probability)) {
      if (is_first[start + t]) {
        probability[t] = hit;
        hit = fma(retention_1, hit, gain);
        false_alarm = fma(transfer_retention_1, false_alarm, transfer_gain);
      } else {
        probability[t] = false_alarm;
        hit *= transfer_retention_2;
        false_alarm *= retention_2;
      }
    }
    is_first_response[start + 1:boundaries[s + 1]] ~ bernoulli(probability);
  }
}
