"""Output directories, summaries and model files, with their migrations."""
