"""Version 4 of the model file: every stored key, with its type and its attribute.

These definitions are the format. The keywords of `define_object` are the stored keys, and must not
change. To rename an attribute, give its new name in a `Key`. A new key needs a default for the
files that lack it. Objects that are built as a `dict` are assembled in `model_document`.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from dbp_cv.config.base_options import FloatOrNan
from dbp_cv.config.inference_options import MAX_TOTAL_DRAWS, LikelihoodName, LinkName
from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.config.preprocessing_options import parse_preprocessing_step
from dbp_cv.features.covariate_encoding import CovariateEncoder, UnpenalizedDesign, VariableEncoder
from dbp_cv.features.design_matrix import DesignTransformer
from dbp_cv.features.kernels import KERNELS, KernelPca
from dbp_cv.features.optical_features import IndexFeatures, ParafacFeatures
from dbp_cv.features.preprocessing import PreprocessingPipeline, PreprocessingStep
from dbp_cv.features.scaling import Scaler
from dbp_cv.inference.families import Family
from dbp_cv.inference.posterior import Posterior, SamplerDiagnostics
from dbp_cv.models.applicability_domain import ApplicabilityDomain
from dbp_cv.models.calibration_model import SlopeBiasCorrection
from dbp_cv.models.gp_member import CenteringPipeline, ProcessSpec
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.models.training_history import TrainingHistory
from dbp_cv.spectra.grid import EemGrid, Grid
from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.spectra.samples import Inputs, Response, Samples
from dbp_cv.storage.schema_builder import Key, build_array_validator, define_object, define_tuple
from dbp_cv.storage.summary_records import FitSummary


def _check_weights(members: Any) -> Any:
    """Accept weights that sum to one, or to zero in an ensemble that only extrapolates."""
    total = sum(member.weight for member in members)
    if total and not np.isclose(total, 1):
        raise ValueError("their weights do not add up to one")
    return members


def _check_step_name(name: str) -> str:
    try:
        parse_preprocessing_step(name)
    except ValueError:
        raise ValueError(f"it should be a step of preprocessing, not {name!r}") from None
    return name


Vector = Annotated[np.ndarray, build_array_validator("f", 1)]
Matrix = Annotated[np.ndarray, build_array_validator("f", 2)]
IndexVector = Annotated[np.ndarray, build_array_validator("i", 1)]
IndexMatrix = Annotated[np.ndarray, build_array_validator("i", 2)]
Mask = Annotated[np.ndarray, build_array_validator("b", 1)]

# Features.

GRID = define_object(Grid, names=define_tuple(str), excitation=Vector, emission=Vector)
SCALER = define_object(Scaler, columns=IndexVector, center=Vector, scale=Vector)
VARIABLE_ENCODER = define_object(
    VariableEncoder,
    name=str,
    kind=Literal["number", "boolean", "text"],
    levels=define_tuple(str),
    shares=Key(Vector, "level_frequencies"),
    usual=Key(tuple[float, float], "expected_range"),
)
COVARIATE_ENCODER = define_object(CovariateEncoder, terms=define_tuple(VARIABLE_ENCODER))
UNPENALIZED_DESIGN = define_object(
    UnpenalizedDesign, encoding=Key(COVARIATE_ENCODER, "encoder"), scaler=SCALER
)
PREPROCESSING_STEP = define_object(
    PreprocessingStep,
    name=Annotated[str, AfterValidator(_check_step_name)],
    learned=Key(Vector, "parameters"),
)
PREPROCESSOR = define_object(PreprocessingPipeline, steps=define_tuple(PREPROCESSING_STEP))
KERNEL_PCA = define_object(
    KernelPca,
    kernel=Literal[*KERNELS],
    reference=Key(Matrix, "training_spectra"),  # Training rows by the scaler's columns.
    row_means=Vector,
    projection=Matrix,  # Training rows by components.
    score_scale=float,
    usual_remainder=Key(float, "mean_squared_residual"),
)
INDEX_FEATURES = define_object(
    IndexFeatures,
    names=define_tuple(Literal[*OPTICAL_INDEX_LABELS]),
    measured=Key(Mask, "measured_columns"),
    medians=Vector,
)
EEM_GRID = define_object(
    EemGrid, excitation=Vector, emission=Vector, columns=Key(IndexMatrix, "column_indices")
)
PARAFAC_MODEL = define_object(
    ParafacModel, surface=Key(EEM_GRID, "eem_grid"), excitation=Matrix, emission=Matrix
)
PARAFAC_FEATURES = define_object(
    ParafacFeatures,
    fluorophores=Key(PARAFAC_MODEL, "parafac_model"),
    explained=Key(FloatOrNan, "explained_fraction"),
    validated=bool | None,
)

# The Stan regression.

ExtractorName = Literal["top", "linear", "reweighted", "rbf", "exponential", "indices", "parafac"]
DESIGN = define_object(
    DesignTransformer,
    basis=Key(ExtractorName, "extractor_name"),
    preprocessor=PREPROCESSOR,
    candidates=Key(COVARIATE_ENCODER, "candidate_encoder"),
    unshrunk=Key(UNPENALIZED_DESIGN, "unpenalized_design"),
    scaler=SCALER,
    correlation=Key(Vector, "response_correlations"),
    reach=Key(float, "max_abs_value"),
    components=Key(KERNEL_PCA | None, "kernel_pca"),
    derived=Key(INDEX_FEATURES | PARAFAC_FEATURES | None, "optical_features", default=None),
)
FAMILY = define_object(
    Family, likelihood=LikelihoodName, link=LinkName, knee=Key(float, "transition_scale")
)
POSTERIOR = define_object(
    Posterior,
    cmdstan=Key(str, "cmdstan_version"),
    chains=Key(int, "chain_count"),
    shrunk=Key(Matrix, "penalized_coefficients"),  # Draws by columns.
    unshrunk=Key(Matrix, "unpenalized_coefficients"),
    scales=dict[str, Vector],
    statistics=Key(dict[str, Vector], "sampler_statistics"),
)
DIAGNOSTICS = define_object(
    SamplerDiagnostics,
    max_rhat=FloatOrNan,
    min_ess_bulk=FloatOrNan,
    min_ess_tail=FloatOrNan,
    divergences=int,
    treedepth_hits=int,
    attempts=int,
    seconds=float,
    converged=bool,
)
STAN_MEMBER = define_object(
    dict,
    weight=float,
    design=DESIGN,
    family=FAMILY,
    posterior=POSTERIOR,
    diagnostics=DIAGNOSTICS,
    widening=FloatOrNan,
)

# The Gaussian process ensemble.

CENTERING_PIPELINE = define_object(
    CenteringPipeline, preprocessor=PREPROCESSOR, columns=IndexVector, center=Vector
)
PROCESS_SPEC = define_object(
    ProcessSpec,
    treatment=Key(CENTERING_PIPELINE, "pipeline"),
    emphasis=Key(str, "weighting"),
    stretch=Key(Vector, "feature_weights"),
    kernel=Literal[*KERNELS],
    link=LinkName,
    penalty=float,
    noise=float,
    usual_variance=Key(float, "median_variance"),
    weight=float,
    linear_weight=float,
)
ENSEMBLE = define_object(
    dict,
    grid=GRID,
    spectra=Matrix,
    unshrunk=Key(Matrix, "unpenalized"),
    response=Vector,
    row_weights=Vector,
    covariates=UNPENALIZED_DESIGN,
    views=Key(Annotated[define_tuple(PROCESS_SPEC), AfterValidator(_check_weights)], "specs"),
    draws=Key(Annotated[int, Field(ge=1, le=MAX_TOTAL_DRAWS)], "draw_count"),
    seed=define_tuple(NonNegativeInt),
)

# The calibration model.

BOUNDS = define_object(
    PredictionBounds,
    highest=Key(float, "max_response"),
    floor=float,
    ceiling=float,
    high=Key(float, "high_response_threshold", default=np.inf),
    min_response=float,
)
DOMAIN = define_object(
    ApplicabilityDomain,
    scaler=SCALER,
    spread=Key(Vector, "score_sds"),
    loadings=Matrix,
    limits=Key(Vector, "distance_limits"),
    weakest=Key(float, "empty_intensity_limit"),
    strongest=Key(float, "max_intensity"),
    min_strength=Key(float, "min_intensity"),
)
BLEND_RANGE = define_object(dict, start=float, end=float)
RESIDUAL_MODEL = define_object(
    ResidualModel,
    df=PositiveFloat,
    scale=NonNegativeFloat,
    offset=float,
    power=float,
    growth=Key(Vector, "distance_coefficients"),
)
CORRECTION = define_object(
    SlopeBiasCorrection, offset=float, slope=float, linear_offset=float, linear_slope=float
)
MODEL = define_object(
    dict,
    grid=GRID,
    variables=Key(COVARIATE_ENCODER, "variable_encoding"),
    members=Key(
        Annotated[define_tuple(STAN_MEMBER), AfterValidator(_check_weights)], "stan_members"
    ),
    guard=Key(BOUNDS, "bounds"),
    domain=DOMAIN,
    average=Key(ENSEMBLE | None, "ensemble", default=None),
    handover=Key(BLEND_RANGE | None, "extrapolation", default=None),
    errors=Key(RESIDUAL_MODEL | None, "residual_model", default=None),
    correction=Key(CORRECTION, default=SlopeBiasCorrection()),
    left_out=Key(Vector | None, "out_of_fold_predictions", default=None),
)

# The training rows, and the whole document.

RESPONSE = define_object(Response, values=Vector, censored=Mask)
INPUTS = define_object(
    Inputs.from_spectra,
    grid=GRID,
    spectra=Matrix,
    covariates=dict[str, np.ndarray],
    candidates=dict[str, np.ndarray],
)
SAMPLES = define_object(
    Samples, inputs=INPUTS, response=RESPONSE, units=Key(IndexVector, "group_ids")
)
HISTORY = define_object(
    TrainingHistory,
    samples=SAMPLES,
    labels=define_tuple(str | None),
    usable=Key(Mask, "usable_mask"),
    whole=Key(bool, "is_complete"),
)
DOCUMENT = define_object(
    dict,
    model=MODEL,
    summary=FitSummary,
    rows=IndexVector,  # The data row number of each training sample.
    response=RESPONSE,
    history=Key(HISTORY | None, default=None),
    # The penalized and the unpenalized columns of each of `model.members`.
    training_columns=define_tuple(tuple[Matrix, Matrix]),
)
