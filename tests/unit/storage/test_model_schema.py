"""The stored keys of the model file. A change to them needs a default or a new format version."""

from typing import get_args

from support.stored_formats import FORMATS_DIRECTORY, read_model_document

import dbp_cv
from dbp_cv.storage import model_schema
from dbp_cv.storage.schema_builder import StoredObject

# The keys of each object in version 4, in stored order, by the object's name in `model_schema`.
EXPECTED_KEYS = {
    "DOCUMENT": "model summary rows response history training_columns",
    "MODEL": "grid variables members guard domain average handover errors correction left_out",
    "GRID": "names excitation emission",
    "SCALER": "columns center scale",
    "VARIABLE_ENCODER": "name kind levels shares usual",
    "COVARIATE_ENCODER": "terms",
    "UNPENALIZED_DESIGN": "encoding scaler",
    "PREPROCESSING_STEP": "name learned",
    "PREPROCESSOR": "steps",
    "KERNEL_PCA": "kernel reference row_means projection score_scale usual_remainder",
    "INDEX_FEATURES": "names measured medians",
    "EEM_GRID": "excitation emission columns",
    "PARAFAC_MODEL": "surface excitation emission",
    "PARAFAC_FEATURES": "fluorophores explained validated",
    "DESIGN": "basis preprocessor candidates unshrunk scaler correlation reach components derived",
    "FAMILY": "likelihood link knee",
    "POSTERIOR": "cmdstan chains shrunk unshrunk scales statistics",
    "DIAGNOSTICS": (
        "max_rhat min_ess_bulk min_ess_tail divergences treedepth_hits attempts seconds converged"
    ),
    "STAN_MEMBER": "weight design family posterior diagnostics widening",
    "CENTERING_PIPELINE": "preprocessor columns center",
    "PROCESS_SPEC": (
        "treatment emphasis stretch kernel link penalty noise usual_variance weight linear_weight"
    ),
    "ENSEMBLE": "grid spectra unshrunk response row_weights covariates views draws seed",
    "BOUNDS": "highest floor ceiling high min_response",
    "DOMAIN": "scaler spread loadings limits weakest strongest min_strength",
    "BLEND_RANGE": "start end",
    "RESIDUAL_MODEL": "df scale offset power growth",
    "CORRECTION": "offset slope linear_offset linear_slope",
    "RESPONSE": "values censored",
    "INPUTS": "grid spectra covariates candidates",
    "SAMPLES": "inputs response units",
    "HISTORY": "samples labels usable whole",
}


def iter_object_schemas(annotation):
    """Yield the schema of every stored object that `annotation` contains, at any depth."""
    children = get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, StoredObject):
        yield annotation
        children = [field.annotation for field in annotation.model_fields.values()]
    for child in children:
        yield from iter_object_schemas(child)


def test_every_object_has_the_keys_of_version_4():
    actual = {
        schema: " ".join(field.alias for field in schema.model_fields.values())
        for schema in iter_object_schemas(model_schema.DOCUMENT)
    }
    assert actual == {getattr(model_schema, name): keys for name, keys in EXPECTED_KEYS.items()}


def test_saved_file_has_version_4_and_stored_keys_instead_of_attribute_names(tmp_path):
    dbp_cv.load(FORMATS_DIRECTORY / "3/auto.model").save(tmp_path / "m")
    document = read_model_document(tmp_path / "m")
    assert document.pop("format_version") == 4
    model = document["model"]
    for name, stored_object in {
        "DOCUMENT": document,
        "MODEL": model,
        "ENSEMBLE": model["average"],
        "PROCESS_SPEC": model["average"]["views"][0],
        "BLEND_RANGE": model["handover"],
    }.items():
        assert " ".join(stored_object) == EXPECTED_KEYS[name]
