"""The version of the run directory's format. Importing it loads no numerical library."""

RUN_FORMAT_VERSION = 1  # Recorded in every summary.json, and in the metadata of every Parquet file.
