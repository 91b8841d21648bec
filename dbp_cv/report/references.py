"""The bibliography of the methods paragraphs, keyed by in-text citation."""

import re
from collections.abc import Collection

REFERENCES = {
    "Bro 1997": "Bro R (1997). PARAFAC. Tutorial and applications. Chemometrics and Intelligent "
    "Laboratory Systems 38:149-171.",
    "Bro and Kiers 2003": "Bro R, Kiers HAL (2003). A new efficient method for determining the "
    "number of components in PARAFAC models. Journal of Chemometrics 17:274-286.",
    "Carpenter et al. 2017": "Carpenter B, Gelman A, Hoffman MD, et al. (2017). Stan: a "
    "probabilistic programming language. Journal of Statistical Software 76(1):1-32.",
    "Carvalho et al. 2010": "Carvalho CM, Polson NG, Scott JG (2010). The horseshoe estimator for "
    "sparse signals. Biometrika 97:465-480.",
    "Chen et al. 1977": "Chen Y, Senesi N, Schnitzer M (1977). Information provided on humic "
    "substances by E4/E6 ratios. Soil Science Society of America Journal 41:352-358.",
    "Chen et al. 2003": "Chen W, Westerhoff P, Leenheer JA, Booksh K (2003). Fluorescence "
    "excitation-emission matrix regional integration to quantify spectra for dissolved organic "
    "matter. Environmental Science & Technology 37:5701-5710.",
    "Coble 1996": "Coble PG (1996). Characterization of marine and terrestrial DOM in seawater "
    "using excitation-emission matrix spectroscopy. Marine Chemistry 51:325-346.",
    "Cory and McKnight 2005": "Cory RM, McKnight DM (2005). Fluorescence spectroscopy reveals "
    "ubiquitous presence of oxidized and reduced quinones in dissolved organic matter. "
    "Environmental Science & Technology 39:8142-8149.",
    "Helms et al. 2008": "Helms JR, Stubbins A, Ritchie JD, Minor EC, Kieber DJ, Mopper K (2008). "
    "Absorption spectral slopes and slope ratios as indicators of molecular weight, source, and "
    "photobleaching of chromophoric dissolved organic matter. Limnology and Oceanography "
    "53:955-969.",
    "Huguet et al. 2009": "Huguet A, Vacher L, Relexans S, Saubusse S, Froidefond JM, Parlanti E "
    "(2009). Properties of fluorescent dissolved organic matter in the Gironde Estuary. Organic "
    "Geochemistry 40:706-719.",
    "McKnight et al. 2001": "McKnight DM, Boyer EW, Westerhoff PK, Doran PT, Kulbe T, Andersen DT "
    "(2001). Spectrofluorometric characterization of dissolved organic matter for indication of "
    "precursor organic material and aromaticity. Limnology and Oceanography 46:38-48.",
    "Murphy et al. 2013": "Murphy KR, Stedmon CA, Graeber D, Bro R (2013). Fluorescence "
    "spectroscopy and multi-way techniques. PARAFAC. Analytical Methods 5:6557-6566.",
    "Nadeau and Bengio 2003": "Nadeau C, Bengio Y (2003). Inference for the generalization error. "
    "Machine Learning 52:239-281.",
    "Ohno 2002": "Ohno T (2002). Fluorescence inner-filtering correction for determining the "
    "humification index of dissolved organic matter. Environmental Science & Technology "
    "36:742-746.",
    "Peuravuori and Pihlaja 1997": "Peuravuori J, Pihlaja K (1997). Molecular size distribution "
    "and spectroscopic properties of aquatic humic substances. Analytica Chimica Acta "
    "337:133-149.",
    "Piironen and Vehtari 2017": "Piironen J, Vehtari A (2017). Sparsity information and "
    "regularization in the horseshoe and other shrinkage priors. Electronic Journal of Statistics "
    "11:5018-5051.",
    "Rasmussen and Williams 2006": "Rasmussen CE, Williams CKI (2006). Gaussian Processes for "
    "Machine Learning. MIT Press.",
    "Vehtari et al. 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner P-C (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of "
    "MCMC. Bayesian Analysis 16:667-718.",
    "Wold et al. 2001": "Wold S, Sjöström M, Eriksson L (2001). PLS-regression: a basic tool of "
    "chemometrics. Chemometrics and Intelligent Laboratory Systems 58:109-130.",
    "Zsolnay et al. 1999": "Zsolnay A, Baigar E, Jimenez M, Steinweg B, Saccomandi F (1999). "
    "Differentiating with fluorescence spectroscopy the sources of dissolved organic matter in "
    "soils subjected to drying. Chemosphere 38:45-50.",
}

# A pattern of index names, the phrase that describes them, and their key in REFERENCES, if any.
INDEX_SOURCES = (
    (r"peak_\w", "fluorescence peaks", "Coble 1996"),
    ("fi", "the fluorescence index at 450/500 nm", "McKnight et al. 2001"),
    ("fi_470_520", "the fluorescence index at 470/520 nm", "Cory and McKnight 2005"),
    ("hix", "the humification index", "Zsolnay et al. 1999"),
    ("hix_ohno", "the normalised humification index", "Ohno 2002"),
    ("bix", "the biological index", "Huguet et al. 2009"),
    (r"fri_\w+", "regional integrals", "Chen et al. 2003"),
    (r"a\d+", "absorbances", None),
    ("e2_e3", "E2:E3", "Peuravuori and Pihlaja 1997"),
    ("e4_e6", "E4:E6", "Chen et al. 1977"),
    (r"s\d+_\d+", "spectral slopes", "Helms et al. 2008"),
    ("slope_ratio", "the slope ratio", "Helms et al. 2008"),
)


def cite_indices(names: Collection[str]) -> list[str]:
    """Return a phrase, with its citation, for each kind of index among `names`."""
    return [
        f"{phrase} ({source})" if source else phrase
        for pattern, phrase, source in INDEX_SOURCES
        if any(re.fullmatch(pattern, name) for name in names)
    ]
