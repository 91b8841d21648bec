"""Regression on arrays: likelihoods, ridge, Gaussian processes, and MCMC through Stan."""
