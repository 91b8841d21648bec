// The whitening transform from w and g to the coefficients. Under it, w and g are close to standard
// normal at any scales. The likelihood is approximated as b ~ N(A beta + G gamma, noise^2).
//
// The R x R algebra takes only scalar inputs, which lets stanc keep every long vector in its
// fast struct-of-arrays form.

/** Return A * x, given the rows of A. */
vector times(data array[] vector A_rows, vector x) {
  vector[size(A_rows)] product;
  for (i in 1 : size(A_rows)) {
    product[i] = dot_product(A_rows[i], x);
  }
  return product;
}

/**
 * Return the marginal covariance of b.
 *
 * @param A_products elementwise products of the rows of A
 * @param v variance of each coefficient
 * @param fixed covariance that gamma contributes
 * @param variance noise variance
 */
matrix covariance(data array[,] vector A_products, vector v, data matrix fixed, real variance) {
  matrix[rows(fixed), rows(fixed)] M;
  for (i in 1 : rows(fixed)) {
    for (j in 1 : i) {
      M[i, j] = dot_product(A_products[i, j], v);
      if (fixed[i, j] != 0) {
        M[i, j] += fixed[i, j];
      }
      M[j, i] = M[i, j];
    }
    M[i, i] += variance;
  }
  return M;
}

/** Solve L' x = y. In reverse order the system is lower triangular, with a far faster gradient. */
vector back_solve(matrix L, vector y) {
  array[rows(L)] int backwards = reverse(linspaced_int_array(rows(L), 1, rows(L)));
  return reverse(mdivide_left_tri_low(L[backwards, backwards]', reverse(y)));
}

/**
 * Map `free_tau` and `free_noise` to tau, below `bound`, and the noise. Adds the log Jacobian.
 *
 * If `eigenvalues` is empty, the two parameters are the logs of tau and the noise. Otherwise they
 * are log(tau / noise), and log(noise) minus its most likely value at that ratio. That straightens
 * the curve along which signal and noise trade off when X can fit the response exactly.
 *
 * @param eigenvalues eigenvalues of X X'
 * @param shares squared scores of the response along their eigenvectors, divided by their number
 */
tuple(real, real) scales_jacobian(real free_tau, real free_noise, data real bound,
                                  data vector eigenvalues, data vector shares) {
  real noise = exp(free_noise);
  real unbounded = exp(free_tau);
  if (rows(shares) > 0) {
    noise *= sqrt(dot_product(shares, inv(1 + square(unbounded) * eigenvalues)));
    unbounded *= noise;
  }
  real shrinkage = inv(1 + unbounded / bound);
  jacobian += log(noise * unbounded * square(shrinkage));
  return (unbounded * shrinkage, noise);
}
