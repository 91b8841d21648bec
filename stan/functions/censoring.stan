// A non-detect's latent value is a parameter. These functions map an unconstrained value to one
// below a bound, so that a standard normal becomes approximately a truncated normal, at any bound.
//
// With h(s)^2 = -2 log Phi(s), the exact map is h(result)^2 = h(bound)^2 + h(free)^2. A softplus
// approximates h, since it has an inverse in closed form and cannot underflow.

/** Map each element of `free` below its `bound`, and add the log Jacobian up to a constant. */
vector below_lp(vector bound, vector free) {
  vector[rows(free)] x = 1.14 - 1.2 * free;
  vector[rows(free)] own = log1p_exp(x);
  vector[rows(free)] both = sqrt(square(log1p_exp(1.14 - 1.2 * bound)) + square(own));
  vector[rows(free)] log_slope = log1m_exp(-both);
  target += sum(log(own ./ both) + x - own - log_slope);
  return (1.14 - both - log_slope) * (1 / 1.2);
}

/** The scalar form of below_lp: Stan has no generic functions, and short vectors are slow. */
real below_jacobian(real bound, real free) {
  real x = 1.14 - 1.2 * free;
  real own = log1p_exp(x);
  real both = hypot(log1p_exp(1.14 - 1.2 * bound), own);
  real log_slope = log1m_exp(-both);
  jacobian += log(own / both) + x - own - log_slope;
  return (1.14 - both - log_slope) / 1.2;
}

/**
 * Solve L u = limit + move for u, where the last rows are non-detects. Each of those is mapped
 * below its limit in sequence, conditional on the earlier rows, as in the GHK simulator. Adds the
 * log Jacobian of `move`.
 *
 * @param at_limits the solution for move = 0
 * @param free one unconstrained parameter for each non-detect
 */
vector in_turn_jacobian(matrix L, vector limit, vector at_limits, vector free) {
  int known = rows(L) - rows(free);
  vector[rows(L)] u = at_limits;
  for (i in known + 1 : rows(L)) {
    real room = limit[i] - dot_product(L[i, 1 : i - 1], u[1 : i - 1]);
    u[i] = below_jacobian(room / L[i, i], free[i - known]);
    jacobian += log(L[i, i]);
  }
  return u;
}
