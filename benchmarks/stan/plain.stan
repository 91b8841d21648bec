// The post's model as it is usually written, in the centred or the non-centred form.
data {
  int N;
  int D;
  matrix[N, D] X;
  vector[N] y;
  real location;
  int<lower=0, upper=1> centred;
}
parameters {
  vector[D] z;
  vector<lower=0>[D] lambda;
  real<lower=0> tau;
  real<lower=0> c2;
  real<lower=0> shape;
  real intercept;
}
transformed parameters {
  vector[D] beta;
  {
    vector[D] local = square(tau * lambda);
    vector[D] s = sqrt(c2 * local ./ (c2 + local));
    if (centred) {
      beta = z;
      jacobian += -sum(log(s)) - 0.5 * dot_self(z ./ s);
    } else {
      beta = z .* s;
      jacobian += -0.5 * dot_self(z);
    }
  }
}
model {
  lambda ~ student_t(3, 0, 1);
  tau ~ cauchy(0, 1);
  c2 ~ inv_gamma(2, 8);
  shape ~ gamma(0.01, 0.01);
  intercept ~ student_t(3, location, 2.5);
  y ~ gamma(shape, shape * exp(-(intercept + X * beta)));
}
