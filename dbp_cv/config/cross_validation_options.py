"""The options of the outer cross-validation."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import model_validator

from dbp_cv.config.base_options import PER_RESPONSE, FiniteFloat, Options, define_option

SchemeName = Literal["random", "stratified", "loo", "forward"]


class CrossValidationOptions(Options):
    folds: int | None = define_option(None, "The number of folds; 10 by default.", ge=2)
    scheme: SchemeName = define_option("random", "How rows are assigned to folds.")
    order: str | None = define_option(
        None, "The column of dates or times; adds a baseline from them."
    )
    fold_file: Path | None = define_option(None, "A table of row, fold and optionally repeat.")
    repeats: int = define_option(1, "Number of times to assign new folds.", ge=1, le=1000)
    permutations: int = define_option(0, "Reruns on shuffled responses.", ge=0, le=10_000)
    learning_curve: bool = define_option(
        False, "Also fit on a quarter, half and three quarters of the rows."
    )
    limit: Annotated[FiniteFloat | None, PER_RESPONSE] = define_option(
        None, "A threshold whose exceedance is scored."
    )
    report: bool = define_option(True, "Write report.html and its figures.")
    # The data row numbers that each fold holds out. It is a config key with no flag.
    fold_rows: list[list[int]] | None = None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.scheme == "forward" and not self.order:
            raise ValueError("--scheme forward needs --order")
        if self.scheme in ("loo", "forward") and self.repeats > 1:
            raise ValueError(
                f"--scheme {self.scheme} gives the same folds every time, so it takes no --repeats"
            )
        if self.fold_file and self.fold_rows:
            raise ValueError("give fold_file or fold_rows, not both")
        return self

    @property
    def has_fixed_folds(self) -> bool:
        """Whether `fold_file` or `fold_rows` assigns the rows to folds."""
        return bool(self.fold_file or self.fold_rows)
