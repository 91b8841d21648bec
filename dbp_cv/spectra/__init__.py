"""Spectral types and arithmetic: grids, samples, interpolation, optical indices and PARAFAC."""
