"""Transformations from spectra to a design matrix, fitted on training rows only."""
