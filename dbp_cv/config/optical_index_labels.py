"""The display names of the optical indices."""

# Maps each output column to its label in running text.
OPTICAL_INDEX_LABELS = {
    **{f"peak_{peak}": f"peak {peak.upper()}" for peak in "btamc"},
    "fi": "FI",
    "fi_470_520": "FI (470/520)",
    "hix": "HIX",
    "hix_ohno": "HIX (Ohno)",
    "bix": "BIX",
    **{f"fri_{region}": f"FRI region {region}" for region in range(1, 6)},
    **{f"fri_{region}_pct": f"the share of FRI region {region}" for region in range(1, 6)},
    **{f"a{wavelength}": f"A{wavelength}" for wavelength in (254, 280, 350)},
    "e2_e3": "E2:E3",
    "e4_e6": "E4:E6",
    "s275_295": "S275-295",
    "s350_400": "S350-400",
    "slope_ratio": "the slope ratio",
}
