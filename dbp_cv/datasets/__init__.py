"""Conversion of a table to samples: loading, filtering, replicate detection and splitting."""
