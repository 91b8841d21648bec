"""Calibration models, their components and the baselines."""
