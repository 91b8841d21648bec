// A shrinkage regression with a Gamma or normal likelihood. docs/model.md states the model, and
// docs/sampler.md the reparameterization by which it is sampled.
functions {
  #include functions/shrinkage.stan
  #include functions/conditioning.stan
  #include functions/censoring.stan
}
data {
  int<lower=1> N; // row count
  int<lower=1> D; // penalized column count
  int<lower=1> Q; // unpenalized column count
  matrix[N, D] X; // penalized columns
  matrix[N, Q] C; // unpenalized columns: the intercept and covariates
  vector[N] y; // the response, or the detection limit where censored
  // The row indices of the non-detects. The latent values of the leading ones are imputed before
  // the coefficients are transformed, and those of the trailing ones afterwards. Any split gives
  // the same posterior.
  int<lower=0, upper=N> N_leading;
  int<lower=0, upper=N> N_trailing;
  array[N_leading] int<lower=1, upper=N> leading;
  array[N_trailing] int<lower=1, upper=N> trailing;

  int<lower=0, upper=1> gamma_likelihood; // else normal
  int<lower=0, upper=1> log_link; // else identity
  real<lower=0> knee; // transition scale that keeps the Gamma's identity link positive

  // 1 regularized horseshoe, 2 horseshoe, 3 exponential, 4 normal
  int<lower=1, upper=4> prior;
  // The regularized horseshoe's half-t local scales, and its Student-t slab.
  real<lower=0> local_df;
  real<lower=0> slab_df;
  real<lower=0> slab_scale;
  // tau ~ half-Cauchy(0, tau_scale), truncated at tau_upper. Either may be infinite.
  real<lower=0> tau_scale;
  real<lower=0> tau_upper;
  // noise^noise_power ~ Gamma(noise_shape, noise_rate)
  real noise_power;
  real<lower=0> noise_shape;
  real<lower=0> noise_rate;
  // gamma ~ t(gamma_df, gamma_location, gamma_scale), which an infinite scale makes flat
  real<lower=0> gamma_df;
  vector[Q] gamma_location;
  vector<lower=0>[Q] gamma_scale;

  // The reparameterization. Any values give the same posterior. The likelihood is approximated as
  // b + b_slope * noise ~ N(A beta + G (gamma - gamma_center), noise^2), whose last rows are the
  // leading non-detects at their limits, times exp((h' beta - d' beta^2 / 2) / noise^2).
  int<lower=N_leading> R;
  matrix[R, D] A;
  matrix[R, Q] G;
  vector[R] b;
  vector[R] b_slope;
  vector<lower=0>[D] d;
  vector[D] h;
  vector[Q] gamma_center; // with gamma_sd, a normal approximation of the prior of gamma
  vector<lower=0>[Q] gamma_sd;
  int<lower=0> K; // see scales_jacobian
  vector<lower=0>[K] eigenvalues;
  vector<lower=0>[K] shares; // squared scores of the response, divided by K
}
transformed data {
  vector[N] z = gamma_likelihood ? log(y) : y;
  matrix[N, N_leading] to_rows = identity_matrix(N)[ : , leading]; // scatters move to its rows
  matrix[R, Q] G_scaled = diag_post_multiply(G, gamma_sd);
  matrix[Q, R] Gt = G_scaled';
  matrix[R, R] GGt = tcrossprod(G_scaled);
  vector[Q] finite_scale = fmin(gamma_scale, 1e100);
  matrix[D, R + 1] At_h = append_col(A', h);
  array[R] vector[D] A_rows;
  array[R] vector[D] Ah_rows;
  array[R, R] vector[D] A_products;
  for (i in 1 : R) {
    A_rows[i] = A[i]';
    Ah_rows[i] = A_rows[i] .* h;
    for (j in 1 : R) {
      A_products[i, j] = A_rows[i] .* A[j]';
    }
  }
}
parameters {
  vector[D] w; // whitened beta
  vector[Q] g; // whitened gamma
  vector[prior == 4 ? 0 : D] x; // log local precisions
  vector[prior == 2 ? D : 0] x_mixing; // the horseshoe's second local factor
  array[prior == 1] real<lower=0> slab;
  // The prefix free_ marks the unconstrained form of a parameter.
  vector[N_leading] free_leading;
  vector[N_trailing] free_trailing;
  real free_tau;
  real free_noise;
}
transformed parameters {
  real tau; // global scale of beta
  real noise; // shape^-1/2 of the Gamma, or sigma of the normal
  {
    tuple(real, real) scales = scales_jacobian(free_tau, free_noise, tau_upper, eigenvalues, shares);
    tau = scales.1;
    noise = scales.2;
  }
  vector[N_leading] move; // latent value minus limit, on the scale of z
  vector[D] beta;
  vector[Q] gamma;
  {
    vector[D] precision; // prior precision of beta
    if (prior == 1) {
      precision = half_t_precision_jacobian(x, local_df) * inv_square(tau) + inv_square(slab[1]);
    } else if (prior == 2) {
      precision = half_cauchy_precision_jacobian(x, x_mixing) * inv_square(tau);
    } else if (prior == 3) {
      precision = exponential_precision_jacobian(x) * inv_square(tau);
    } else {
      precision = rep_vector(inv_square(tau), D);
    }
    real information = inv_square(noise);
    // The variance of beta under its prior and the diagonal factor, and w scaled by that SD.
    vector[D] v = inv(precision + information * d);
    vector[D] own = sqrt(v) .* w;

    // Condition on the low-rank factor. u is the whitened b, seen is the prediction of b from w and
    // g, and pull holds the dual coefficients of the update.
    matrix[R, R] L = cholesky_decompose(covariance(A_products, v, GGt, square(noise)));
    vector[R] limit = b + b_slope * noise - information * times(Ah_rows, v);
    vector[R] u = mdivide_left_tri_low(L, limit);
    if (N_leading > 0) {
      u = in_turn_jacobian(L, limit, u, free_leading);
      move = L[R - N_leading + 1 : R] * u - limit[R - N_leading + 1 : R];
    }
    vector[R] seen = times(A_rows, own) + G_scaled * g;
    vector[R] pull = back_solve(L, u - mdivide_left_tri_low(add_diag(L, noise), seen));
    beta = own + v .* (At_h * append_row(pull, information));
    gamma = gamma_center + gamma_sd .* (g + Gt * pull);
    jacobian += R * log(noise) - sum(log(diagonal(L))) + 0.5 * sum(log(precision .* v));
    jacobian += -0.5 * dot_product(precision, square(beta)); // the rest of the log prior of beta
  }
}
model {
  gamma ~ student_t(gamma_df, gamma_location, finite_scale);
  target += -log1p(square(tau / tau_scale));
  target += (noise_shape * noise_power - 1) * log(noise) - noise_rate * noise ^ noise_power;
  if (prior == 1) {
    // slab^2 ~ Inv-Gamma(slab_df / 2, slab_df * slab_scale^2 / 2)
    target += -(slab_df + 1) * log(slab[1]) - 0.5 * slab_df * square(slab_scale / slab[1]);
  }

  // The mean on the scale of z: its log for the Gamma, and itself for the normal.
  vector[N] location = X * beta + C * gamma;
  if (gamma_likelihood && !log_link) {
    // mu = (eta + sqrt(eta^2 + 4 knee^2)) / 2
    location = log(knee) + asinh(location * (0.5 / knee));
  } else if (log_link && !gamma_likelihood) {
    location = exp(location);
  }
  vector[N] r = z - location; // residuals
  if (N_leading > 0) {
    r += to_rows * move;
  }
  if (N_trailing > 0) {
    r[trailing] = noise * below_lp(r[trailing] * inv(noise), free_trailing);
    target += N_trailing * log(noise);
  }
  real shape = inv_square(noise);
  if (gamma_likelihood) {
    target += N * (shape * log(shape) - lgamma(shape)) + shape * (sum(r) - sum(exp(r)));
  } else {
    target += -N * log(noise) - 0.5 * shape * dot_self(r);
  }
}
