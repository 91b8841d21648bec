"""The baseline models with which a calibration is compared."""
