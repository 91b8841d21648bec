"""The subdirectory names of a run of several responses."""

from dbp_cv.storage.output_directory import make_portable_filenames


def test_every_response_gets_a_unique_name_within_the_directory():
    names = make_portable_filenames(["../THM (µg/L)", "thm µg/l", "figures", "..", "summary.json"])
    assert names == ["THM_µg_L", "thm_µg_l_", "figures_", "response", "summary_json"]
