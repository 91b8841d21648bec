"""Change points among the rows of an update."""

import numpy as np

from dbp_cv.deployment.update_rows import find_change_point


def test_a_change_point_is_found_in_a_step_and_seldom_in_noise():
    noise = np.random.default_rng(0).normal(size=(200, 30))
    assert np.mean([find_change_point(errors) > 0 for errors in noise]) <= 0.05
    assert find_change_point(noise[0] + 8 * (np.arange(30) >= 26)) == 26
