"""The entry point of `python -m dbp_cv`."""

from dbp_cv.cli import main

main()
