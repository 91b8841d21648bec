"""Matplotlib figures for the reports."""
