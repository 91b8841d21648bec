"""Validation and updating of a saved model against new lab results. No file access."""
