"""Principal components of the whole spectrum, which do not depend on the response."""

from dbp_cv.features.design_matrix import FeatureExtractor, FeaturePool
from dbp_cv.features.scaling import Scaler
from dbp_cv.utils.arrays import BoolArray


class PcaExtractor(FeatureExtractor):
    """Linear PCA of the non-constant columns, which are centered but not scaled."""

    name = "linear"
    option = "components"
    kernel = "linear"

    def fit_scalers(self, pool: FeaturePool, subset_masks: BoolArray) -> list[Scaler]:
        return [Scaler.fit(pool.columns, power=0)] * len(subset_masks)
