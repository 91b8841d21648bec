"""Conversion of instrument exports and a lab sheet to a wide table."""
