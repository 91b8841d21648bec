"""The model of `dbp-cv fit`, as a scikit-learn estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from dbp_cv import api
from dbp_cv.commands.fit_command import train_model
from dbp_cv.commands.model_inputs import load_model_table
from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.datasets.column_parsing import parse_response_column
from dbp_cv.errors import InputError
from dbp_cv.io.cell_parsing import is_missing_cell
from dbp_cv.io.table import Column, TableOrigin
from dbp_cv.io.units import strip_units_and_qualifiers
from dbp_cv.models.calibration_model import CalibrationPrediction
from dbp_cv.spectra.grid import MIN_WAVELENGTH, Grid
from dbp_cv.spectra.samples import MIN_TRAINING_ROWS, Response
from dbp_cv.utils.arrays import FloatArray

# The names of the columns that `fit` adds to `X`.
_RESPONSE_COLUMN = "y"
_GROUP_COLUMN = "groups of fit"
# Columns with no wavelength get consecutive names from here, which all parse as wavelengths.
_FIRST_PLACEHOLDER_WAVELENGTH = 1000


class InvalidInputError(InputError, ValueError):
    """An `InputError` that is also the `ValueError` that scikit-learn expects."""


class Regressor(RegressorMixin, BaseEstimator):
    """Bayesian calibration of spectra against lab results: the model of `dbp-cv fit`.

    In a data frame, the spectrum is the columns that are named like wavelengths. In an array, or a
    frame with no such names, it is every column but the covariates and candidates.

    Parameters
    ----------
    features : {"top", "components", "indices", "parafac", "auto"}, default="top"
        The model's predictors. "auto" is an ensemble of Gaussian processes, which is usually the
        most accurate and needs no Stan.
    top : int, default=38
        The number of predictors that are selected by their correlation with the response.
    preprocess : str or list of str, default="auto"
        "none", or a sequence of steps such as `"snv+sg1:25"`. "auto" selects one.
    likelihood : {"auto", "gamma", "normal"}, default="auto"
        The distribution of the response. "auto" is "gamma", unless `features="auto"`.
    link : {"auto", "log", "identity"}, default="auto"
        The link function. "auto" selects one, and is "identity" for the normal likelihood.
    prior : str, default="auto"
        The prior on the coefficients: "regularized-horseshoe", "horseshoe", "exponential" or
        "normal". "auto" is the first, or "normal" with `features="auto"`.
    covariate : str or list of str, optional
        Columns of a data frame that are always in the model.
    candidate : str or list of str, optional
        Columns of a data frame that compete with the wavelengths for selection.
    wavelengths : sequence of float or str, optional
        The wavelength of each spectral column, such as `[254, 256]` or `["240_300", "240_305"]`.
        Columns that have neither these nor such names are taken to be evenly spaced.
    keep_suspects : bool, default=False
        Whether to train on every row as measured, including gross outliers.
    chains : int, default=4
        The number of MCMC chains.
    draws : int, default=1000
        The number of posterior draws per chain.
    seed : int, default=2023
        The random seed.
    options : dict, optional
        Any other options of `dbp-cv fit`, with underscores in their names.

    Attributes
    ----------
    model_ : SavedModel
        The fitted model, as `dbp_cv.fit` returns it. Its response is named "y".
    n_features_in_ : int
        The number of columns of `X` in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if `X` was a data frame whose names are all strings.

    Examples
    --------
    >>> regressor = Regressor("auto").fit(X_train, y_train)  # doctest: +SKIP
    >>> lower, upper = regressor.predict_interval(X_test, level=0.8).T  # doctest: +SKIP
    """

    _fitted_columns: list[str]  # The column names of `X` in `fit`. Empty for an array.

    def __init__(
        self,
        features: str = "top",
        *,
        top: int = 38,
        preprocess: Any = "auto",
        likelihood: str = "auto",
        link: str = "auto",
        prior: str = "auto",
        covariate: Any = None,
        candidate: Any = None,
        wavelengths: Any = None,
        keep_suspects: bool = False,
        chains: int = 4,
        draws: int = 1000,
        seed: int = 2023,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.features = features
        self.top = top
        self.preprocess = preprocess
        self.likelihood = likelihood
        self.link = link
        self.prior = prior
        self.covariate = covariate
        self.candidate = candidate
        self.wavelengths = wavelengths
        self.keep_suspects = keep_suspects
        self.chains = chains
        self.draws = draws
        self.seed = seed
        self.options = options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.positive_only = self.likelihood != "normal" or self.link == "log"
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the model in the calling thread.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Raw spectra, and in a data frame any covariates and candidates. NaN is a missing cell.
        y : array-like of shape (n_samples,)
            Lab results, which may include non-detects such as `"<0.5"`. They must be positive,
            unless the likelihood is normal and the link is not "log".
        groups : array-like of shape (n_samples,), optional
            Group labels. Rows that share a label stay together in the inner folds.

        Returns
        -------
        self : Regressor
            The fitted estimator.

        Raises
        ------
        ValueError
            If the data or a parameter is invalid.
        ConvergenceError
            If the sampler does not converge.
        """
        with _convert_input_errors():
            y = _validate_target(y)
            frame = self._convert_to_frame(X, reset=True)
            check_consistent_length(frame, y, groups)
            options = self.get_params() | (self.options or {}) | {"response": _RESPONSE_COLUMN}
            del options["options"], options["wavelengths"]
            added_columns = {_RESPONSE_COLUMN: y}
            if groups is not None:
                added_columns[_GROUP_COLUMN] = np.asarray(groups)
                options["group"] = _GROUP_COLUMN
            frame = frame.with_columns(
                pl.Series(name, list(map(str, values))) for name, values in added_columns.items()
            )
            self.model_ = train_model(frame, resolve_run_config(options), in_calling_thread=True)
        return self

    def predict(self, X: Any) -> FloatArray:
        """Predict the response.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            New samples, with the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions. NaN for a row that lacks a cell which the model needs.
        """
        return self._predict_distribution(X).columns["predicted"]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, as `dbp-cv run` computes it.

        A non-detect's error is the prediction's excess over its limit. It enters the variance of
        `y` at its imputed value, which is at most half that limit.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Test samples.
        y : array-like of shape (n_samples,)
            Their lab results, which may include non-detects. Text such as "NA" omits a row.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each sample.

        Returns
        -------
        float
            The R² of the predictions.
        """
        predicted = self.predict(X)
        with _convert_input_errors():
            response = self._parse_response(y)
        check_consistent_length(predicted, response.values, sample_weight)
        has_result = ~np.isnan(response.values)
        response = response.select_rows(has_result)
        predicted = predicted[has_result]
        weights = None if sample_weight is None else np.asarray(sample_weight)[has_result]
        # Shift a non-detect's prediction, so that its distance from the imputed value is its error.
        shifted = response.imputed_values + response.compute_errors(predicted)
        adjusted = np.where(response.censored, shifted, predicted)
        return float(r2_score(response.imputed_values, adjusted, sample_weight=weights))

    def predict_interval(self, X: Any, level: float = 0.95) -> FloatArray:
        """Predict a central interval for a new measurement of each sample.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            New samples.
        level : float, default=0.95
            The interval's probability, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper limits. The upper is infinite where the prediction is only a lower
            bound.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, not {level}")
        return np.column_stack(self._predict_distribution(X).compute_interval(level))

    def predict_table(self, X: Any, limit: float | None = None) -> pl.DataFrame:
        """Predict the response, with its interval and its domain and range flags.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            New samples.
        limit : float, optional
            A limit on the response. It adds the column `p_exceed`.

        Returns
        -------
        polars.DataFrame
            A row for each sample, with the columns that `dbp-cv predict` writes.
        """
        check_is_fitted(self)
        with _convert_input_errors():
            return api.predict(self.model_, self._convert_to_frame(X, reset=False), limit)

    def _parse_response(self, y: Any) -> Response:
        """Parse `y` with the fitted model's unit and detection limit. A missing result is NaN."""
        summary = self.model_.summary
        texts = [str(value).strip() for value in _validate_target(y)]
        cells = [None if is_missing_cell(text) else text for text in texts]
        row_numbers = np.arange(len(cells)) + 1
        column = Column(_RESPONSE_COLUMN, cells, TableOrigin("the target", "row"), row_numbers)
        limit = summary.options.detection_limit
        # As in `fit`, a zero is a non-detect at that limit. With no limit, any number is scored.
        positive = limit is not None and self.model_.model.bounds.floor > 0
        return parse_response_column(
            strip_units_and_qualifiers(column, summary.unit).column, limit, positive
        )

    def _predict_distribution(self, X: Any) -> CalibrationPrediction:
        check_is_fitted(self)
        with _convert_input_errors():
            frame = self._convert_to_frame(X, reset=False)
            inputs = load_model_table(self.model_, frame).read_inputs()
            return self.model_.model.predict_distribution(inputs)

    def _convert_to_frame(self, X: Any, reset: bool) -> pl.DataFrame:
        """Return `X` as a frame whose spectral columns are named like wavelengths.

        With `reset`, record the columns of `X`. Otherwise check them against that record.
        """
        if hasattr(X, "columns") and (reset or self._fitted_columns):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = api.convert_to_table_source(X)
            assert isinstance(frame, pl.DataFrame)
            if reset:
                self._fitted_columns = list(map(str, X.columns))
            return self._rename_spectral_columns(frame)

        values = validate_data(
            self,
            X,
            reset=reset,
            dtype=float,
            ensure_all_finite="allow-nan",
            ensure_min_samples=MIN_TRAINING_ROWS if reset else 1,
        )
        if reset:
            self._fitted_columns = []
        if self._fitted_columns:
            frame = pl.DataFrame(values, self._fitted_columns, orient="row")
            return self._rename_spectral_columns(frame)
        return pl.DataFrame(values, self._list_wavelength_names(values.shape[1]), orient="row")

    def _rename_spectral_columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Name the spectral columns by wavelength, unless their own names identify them."""
        roles = {"covariate": self.covariate, "candidate": self.candidate}
        columns = resolve_run_config(roles).columns
        variable_names = columns.covariate + columns.candidate
        spectral_names = [name for name in self._fitted_columns if name not in variable_names]
        has_wavelengths = (Grid.from_names(spectral_names).emission >= MIN_WAVELENGTH).any()
        if self.wavelengths is None and (has_wavelengths or "spectrum" in (self.options or {})):
            return frame
        new_names = self._list_wavelength_names(len(spectral_names))
        return frame.rename(dict(zip(spectral_names, new_names, strict=True)))

    def _list_wavelength_names(self, column_count: int) -> list[str]:
        if self.wavelengths is None:
            return [str(_FIRST_PLACEHOLDER_WAVELENGTH + index) for index in range(column_count)]
        if len(self.wavelengths) != column_count:
            raise ValueError(
                f"there are {len(self.wavelengths)} wavelengths for {column_count} columns"
            )
        return list(map(str, self.wavelengths))


def _validate_target(y: Any) -> NDArray[Any]:
    """Return `y` as a one-dimensional array of finite numbers, or of text."""
    if y is None:
        raise ValueError("Regressor requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    if y.dtype.kind in "fc" and not np.isfinite(y).all():
        raise ValueError("y contains NaN or infinity; leave those rows out")
    return y


@contextmanager
def _convert_input_errors() -> Iterator[None]:
    """Raise an `InputError` of the enclosed block as an `InvalidInputError`."""
    try:
        yield
    except InputError as error:
        raise InvalidInputError(str(error)) from None
