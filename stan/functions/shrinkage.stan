// The priors of the local scales lambda, up to constants. Each takes x = log(1 / lambda^2), adds
// the density that the prior implies for x, and returns the local precision 1 / lambda^2.

/** lambda ~ half-t(df) */
vector half_t_precision_jacobian(vector x, data real df) {
  vector[rows(x)] precision = exp(x);
  jacobian += 0.5 * df * sum(x) - 0.5 * (df + 1) * sum(log(1 + df * precision));
  return precision;
}

/**
 * lambda ~ half-Cauchy, as a scale mixture of normals: lambda = a * sqrt(b) with a ~ half-N(0, 1)
 * and b ~ Inv-Gamma(1/2, 1/2). Here x_a = log(1 / a^2) and x_b = log(1 / b).
 */
vector half_cauchy_precision_jacobian(vector x_a, vector x_b) {
  vector[rows(x_a)] a_squared = exp(-x_a);
  vector[rows(x_b)] b_inverse = exp(x_b);
  jacobian += 0.5 * (sum(x_b) - sum(x_a) - sum(a_squared) - sum(b_inverse));
  return b_inverse ./ a_squared;
}

/** lambda ~ Exponential(1) */
vector exponential_precision_jacobian(vector x) {
  jacobian += -0.5 * sum(x) - sum(exp(-0.5 * x));
  return exp(x);
}
