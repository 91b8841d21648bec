"""Utilities with no domain knowledge."""
