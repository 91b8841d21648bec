"""Cross-validation, metrics, comparisons and drift detection. No file access."""
