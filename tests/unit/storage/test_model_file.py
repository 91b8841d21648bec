"""Loading a model file: its migration, and the rejection of edited or unknown content."""

import json

import pytest
from support.stored_formats import (
    FORMATS_DIRECTORY,
    KINDS_DIRECTORY,
    MODEL_PATHS,
    format_model_id,
    write_edited_model,
)

import dbp_cv
from dbp_cv.errors import InputError
from dbp_cv.models.applicability_domain import ApplicabilityDomain


@pytest.mark.parametrize("path", MODEL_PATHS, ids=format_model_id)
def test_stored_model_marks_its_training_samples(path):
    assert dbp_cv.predict(path, KINDS_DIRECTORY / "data.csv")["is_training_sample"].all()
    assert not dbp_cv.predict(path, KINDS_DIRECTORY / "new.csv")["is_training_sample"].any()


def test_migrated_model_has_the_lower_limits_of_a_new_fit():
    saved = dbp_cv.load(FORMATS_DIRECTORY / "3/auto.model")
    training = saved.history.training_samples
    domain, _ = ApplicabilityDomain.fit(training.inputs.spectra, training.group_ids)
    assert saved.model.domain.min_intensity == pytest.approx(domain.min_intensity)
    assert saved.model.bounds.min_response == training.response.imputed_values.min()


@pytest.mark.parametrize("source", ["1/auto.model", "2/auto.model"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"kernel": "rbf"', '"kernel": "cosine"', "kernel: .*not 'cosine'"),
        ('"name": "none"', '"name": "osc"', "steps.0.name: .*not 'osc'"),
        ('"basis": "top"', '"basis": "wavelets"', "basis: .*not 'wavelets'"),
        ('"link": "identity"', '"link": "sqrt"', "family.link"),
        ('"weight": 0.', '"weight": 0.0', "weights do not add up"),
        ('"reach":', '"offset": 2, "reach":', "offset.*newer release"),
    ],
)
def test_unknown_key_or_value_is_rejected_by_name(tmp_path, source, old, new, message):
    path = write_edited_model(
        FORMATS_DIRECTORY / source, tmp_path / "m", lambda text: text.replace(old, new)
    )
    with pytest.raises(InputError, match=message):
        dbp_cv.load(path)


def load_edited_model(source, target, edit_document):
    def edit_text(text):
        document = json.loads(text)
        edit_document(document)
        return json.dumps(document)

    return dbp_cv.load(write_edited_model(FORMATS_DIRECTORY / source, target, edit_text))


@pytest.mark.parametrize("source", ["3/auto.model", "3/chosen.model", "2/auto.model"])
@pytest.mark.parametrize(
    "edit_document",
    [
        lambda document: document["summary"]["settings"].pop("covariate"),
        lambda document: document["summary"]["settings"].update(covariate=["renamed"]),
        lambda document: document["summary"]["settings"].update(id=3),
        lambda document: document["summary"]["settings"].update(chains=7),
        lambda document: document["model"]["grid"]["names"].pop(),
        lambda document: document["model"].update(members=[], average=None),
        lambda document: document["model"]["domain"]["scaler"].update(
            center=document["response"]["values"]
        ),
    ],
)
def test_inconsistent_model_is_rejected_on_loading(tmp_path, source, edit_document):
    with pytest.raises(InputError, match="edited"):
        load_edited_model(source, tmp_path / "m", edit_document)


def test_ensemble_without_a_blend_range_is_rejected_on_loading(tmp_path):
    with pytest.raises(InputError, match=r"model\.average and model\.handover"):
        load_edited_model(
            "3/auto.model", tmp_path / "m", lambda document: document["model"].update(handover=None)
        )
