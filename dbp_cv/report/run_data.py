"""The tables of a run directory, aggregated for the report's page and figures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from dbp_cv.config.model_options import DERIVED_FEATURE_KINDS
from dbp_cv.errors import InputError
from dbp_cv.evaluation.score_records import MetricEstimates
from dbp_cv.models.member_summaries import MemberSummary, compute_weight_fractions
from dbp_cv.report.display_labels import format_response_label, get_predictor_title
from dbp_cv.report.model_text import BASELINE_TITLES
from dbp_cv.storage.run_results import RunResults
from dbp_cv.storage.run_table_migrations import upgrade_diagnostics
from dbp_cv.utils.formatting import format_list

# Bounds the memory used for fits that have a coefficient for every wavelength.
MAX_COEFFICIENT_ROWS = 1_000_000

_FOLD_KEY = ("repeat", "fold")
_FIT_KEY = (*_FOLD_KEY, "member")
# Fits that agree in these columns have coefficients on the same scale.
_SPECIFICATION_KEY = ("basis", "preprocess", "link")
# The columns of predictions.parquet that are averaged over repeats, besides `predicted`.
_AVERAGED_COLUMNS = ("lower", "upper", "leverage", "spectral_residual")


@dataclass(frozen=True)
class MeanCoefficients:
    """Coefficients averaged over the fits of one specification (basis, preprocessing and link).

    A predictor that a fit did not select counts as zero in that fit. `table` has a row per
    predictor, in descending order of absolute mean, and these columns:

    - `name`: the predictor's name.
    - `column_index`: its index among the spectral columns, or null for a candidate variable.
    - `mean`: the mean coefficient.
    - `selected_count`: the number of fits that selected it.
    - `nonzero_count`: the number of fits whose 95% interval excludes zero.
    """

    basis: str
    preprocessing: str
    link: str
    weight: float  # The specification's fraction of the model, averaged over folds.
    averaged_fit_count: int
    total_fit_count: int  # Greater than `averaged_fit_count` if MAX_COEFFICIENT_ROWS applied.
    table: pl.DataFrame

    @property
    def is_top_k(self) -> bool:
        """Whether each fit selected a subset of the wavelengths."""
        return self.basis == "top"


@dataclass(frozen=True)
class SelectionFrequencies:
    """How often top-k selection retained each predictor.

    `table` has `name` and `column_index` as in `MeanCoefficients`, and `frequency`, the fraction
    of the folds that selected the predictor. It is in descending order of frequency.
    """

    fold_count: int
    table: pl.DataFrame


class RunReportData:
    """The data of one run's report. Each table is read once."""

    def __init__(self, results: RunResults) -> None:
        self.results = results
        self.summary = results.run_summary
        # One row per sample.
        self.samples = results.predictions.average_repeats(*_AVERAGED_COLUMNS)
        # One row per fit. Closed-form fits make no sampling attempts.
        self.diagnostics = upgrade_diagnostics(results.table("diagnostics").sort(_FIT_KEY))
        self.mcmc_diagnostics = self.diagnostics.filter(pl.col("attempts") > 0)
        self.weight_fractions = compute_weight_fractions(
            map(MemberSummary.from_row, self.diagnostics.iter_rows(named=True))
        )
        if unknown_baselines := self.summary.baselines.keys() - BASELINE_TITLES.keys():
            raise InputError(
                f"{results.directory} needs a newer dbp-cv, for {format_list(unknown_baselines)}"
            )
        # One row per spectral column.
        self.mean_spectrum = results.table("spectrum")

    @property
    def response_label(self) -> str:
        """The response's name and unit, as an axis label."""
        return format_response_label(self.summary.response, self.summary.unit)

    @property
    def scores_by_predictor(self) -> dict[str, MetricEstimates]:
        """The scores of the model and then of each baseline, keyed by display title."""
        scores_by_name = {"model": self.summary.scores, **self.summary.baselines}
        return {get_predictor_title(name): scores for name, scores in scores_by_name.items()}

    @cached_property
    def sensitivity(self) -> pl.DataFrame | None:
        """The table sensitivity.parquet, or None if the run has none."""
        return self.results.table("sensitivity") if self.results.has_table("sensitivity") else None

    @cached_property
    def coefficients(self) -> MeanCoefficients | None:
        """The coefficients of the specification with the largest weight, if they can be plotted.

        One member says little about an ensemble, so an ensemble gets coefficients only if its
        run has no sensitivity table.
        """
        features = self.summary.options.features
        if features in DERIVED_FEATURE_KINDS:
            return None
        if features == "auto" and self.sensitivity is not None:
            return None
        fit_keys = self.results.table("coefficients", lambda rows: rows.select(_FIT_KEY).unique())
        linear_fits = self.diagnostics.join(
            fit_keys, on=_FIT_KEY, how="semi", maintain_order="left"
        )
        specifications = linear_fits.partition_by(_SPECIFICATION_KEY, maintain_order=True)
        if not specifications:
            return None
        return self._average_coefficients(max(specifications, key=_sum_weights))

    @cached_property
    def selection(self) -> SelectionFrequencies | None:
        """The selection frequencies, or None if the run did not use top-k selection."""
        if self.summary.options.features != "top":
            return None
        top_k_fits = self.diagnostics.filter(pl.col("basis") == "top")
        fold_count = top_k_fits.n_unique(list(_FOLD_KEY))
        selections = self._read_coefficients(top_k_fits, *_FOLD_KEY).unique()
        counts = selections["name"].value_counts().sort("name")
        table = (
            self._join_column_indices(counts["name"])
            .with_columns(frequency=counts["count"] / fold_count)
            .sort("frequency", descending=True, maintain_order=True)
        )
        return SelectionFrequencies(fold_count, table)

    def _average_coefficients(self, fits: pl.DataFrame) -> MeanCoefficients:
        """Average over `fits`, the rows of `diagnostics` that share one specification."""
        basis, preprocessing, link = fits.select(_SPECIFICATION_KEY).row(0)
        if basis == "top":
            averaged_fits = fits
            coefficient = pl.col("mean")
        else:
            averaged_fits = fits.tail(max(1, MAX_COEFFICIENT_ROWS // len(self.mean_spectrum)))
            coefficient = pl.col("mean") / pl.col("scale")
        excludes_zero = (pl.col("lower") > 0) | (pl.col("upper") < 0)
        rows = self._read_coefficients(
            averaged_fits, coefficient, excludes_zero.alias("excludes_zero")
        )

        predictors = self._join_column_indices(rows["name"].unique().sort())
        predictor_indices = rows["name"].cast(pl.Enum(predictors["name"])).to_physical().to_numpy()
        # NumPy adds in a fixed order, unlike polars, so the report is reproducible byte for byte.
        coefficient_sums = np.bincount(predictor_indices, rows["mean"].to_numpy())
        nonzero_counts = np.bincount(predictor_indices, rows["excludes_zero"].to_numpy())
        table = predictors.with_columns(
            mean=coefficient_sums / len(averaged_fits),
            selected_count=np.bincount(predictor_indices),
            nonzero_count=nonzero_counts.astype(int),
        )
        return MeanCoefficients(
            basis,
            preprocessing,
            link,
            weight=_sum_weights(fits) / self.diagnostics.n_unique(list(_FOLD_KEY)),
            averaged_fit_count=len(averaged_fits),
            total_fit_count=len(fits),
            table=table.sort(pl.col("mean").abs(), descending=True, maintain_order=True),
        )

    def _read_coefficients(self, fits: pl.DataFrame, *columns: str | pl.Expr) -> pl.DataFrame:
        """Return `name` and `columns` from the rows of coefficients.parquet that belong to `fits`.

        The file is streamed, since it can have a row for every wavelength of every fit.
        `fits` must be sorted by repeat and fold.
        """
        first_repeat, first_fold = fits.select(_FOLD_KEY).row(0)
        # Unlike the join, this predicate lets the Parquet reader skip rows and whole row groups.
        is_in_range = (pl.col("repeat") > first_repeat) | (pl.col("fold") >= first_fold)
        is_in_range &= pl.col("repeat") >= first_repeat
        return self.results.table(
            "coefficients",
            lambda rows: (
                rows.filter(is_in_range)
                .join(fits.lazy(), on=_FIT_KEY, how="semi", maintain_order="left")
                .select("name", *columns)
            ),
        )

    def _join_column_indices(self, names: pl.Series) -> pl.DataFrame:
        """Return `names` with `column_index`, which is null for a non-spectral predictor."""
        spectral_columns = self.mean_spectrum.select("name").with_row_index("column_index")
        return names.to_frame().join(spectral_columns, on="name", how="left", maintain_order="left")


def _sum_weights(fits: pl.DataFrame) -> float:
    return fits["weight"].to_numpy().sum()
