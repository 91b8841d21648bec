"""Measurements of speed, accuracy and calibration. docs/ holds their current results."""
