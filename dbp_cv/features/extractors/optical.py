"""Extractors of the features that water chemists interpret: optical indices and PARAFAC scores."""

from typing import Self

from dbp_cv.config.optics_options import MAX_AUTO_COMPONENT_COUNT, ParafacOptions
from dbp_cv.errors import InputError
from dbp_cv.features.design_matrix import FeatureExtractor, FeaturePool
from dbp_cv.features.optical_features import IndexFeatures, OpticalFeatures, ParafacFeatures
from dbp_cv.features.scaling import Scaler
from dbp_cv.spectra.eem import MaskedEems
from dbp_cv.spectra.parafac import ParafacFitter
from dbp_cv.spectra.parafac_diagnostics import ParafacDiagnostics
from dbp_cv.spectra.samples import Samples
from dbp_cv.spectra.split_half import select_component_count
from dbp_cv.utils.arrays import BoolArray


class _OpticalExtractor(FeatureExtractor):
    """An extractor that autoscales all of its optical features, with no selection."""

    kernel = None

    def __init__(self, optical_features: OpticalFeatures | None = None) -> None:
        self.optical_features = optical_features

    def fit_scalers(self, pool: FeaturePool, subset_masks: BoolArray) -> list[Scaler]:
        return [Scaler.fit(pool.columns)] * len(subset_masks)


class IndexExtractor(_OpticalExtractor):
    """The peaks and indices that the training spectra cover."""

    name = "indices"
    option = "indices"

    def fit(self, training: Samples, options: ParafacOptions, seed: list[int]) -> Self:
        features, _ = IndexFeatures.fit_transform(training.inputs.spectra, training.inputs.grid)
        if not features.names:
            raise InputError(
                "--features indices needs EEMs or UV-visible absorbance that cover a peak or an "
                "index, and these spectra cover none"
            )
        return type(self)(features)


class ParafacExtractor(_OpticalExtractor):
    """The scores on a PARAFAC model of the training EEMs.

    Split-half analysis selects the number of components, unless `options.components` is set.
    """

    name = "parafac"
    option = "parafac"

    def fit(self, training: Samples, options: ParafacOptions, seed: list[int]) -> Self:
        inputs = training.inputs
        eems = MaskedEems.from_spectra(inputs.spectra, inputs.grid, options.scatter_width)
        fitter = ParafacFitter.from_eems(eems, seed)
        component_count = options.components
        is_validated = None
        if not component_count:
            results = [*fitter.validate_split_halves(training.group_ids, MAX_AUTO_COMPONENT_COUNT)]
            component_count = select_component_count(results)
            is_validated = any(result.is_validated for result in results)
        model = fitter.fit(component_count)
        explained_fraction = ParafacDiagnostics.from_model(model, fitter).explained_fraction
        return type(self)(ParafacFeatures(model, explained_fraction, is_validated))
