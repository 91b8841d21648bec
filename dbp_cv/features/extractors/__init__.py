"""The Stan model's feature extractors. To add one, write a module here and list it below."""

from dbp_cv.features.design_matrix import FeatureExtractor
from dbp_cv.features.extractors.optical import IndexExtractor, ParafacExtractor
from dbp_cv.features.extractors.pca import PcaExtractor
from dbp_cv.features.extractors.top_k import TopKExtractor

# By the value of --features.
FEATURE_EXTRACTORS: dict[str, FeatureExtractor] = {
    extractor.option: extractor
    for extractor in (TopKExtractor(), PcaExtractor(), IndexExtractor(), ParafacExtractor())
}
