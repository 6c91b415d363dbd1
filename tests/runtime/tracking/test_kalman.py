import numpy as np
import pytest

from par_runtime.tracking.kalman import KalmanFilter


def make_measurement(x, y=0.0, height=100.0):
    return {"x": x, "y": y, "log_width": np.log(0.4 * height), "log_height": np.log(height)}


def test_the_filter_matches_the_matrix_equations(rng):
    kalman_filter = KalmanFilter(make_measurement(0))
    state = np.zeros((2, 2))  # [position and velocity, x and y]
    covariance = np.diag([0.05**2, 1])
    for seconds in rng.uniform(0, 1, 30):
        transition = np.array([[1, seconds], [0, 1]])
        noise = 0.25 * np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        state = transition @ state
        covariance = transition @ covariance @ transition.T + noise
        kalman_filter.predict(seconds)

        position = rng.normal(0, 50, 2)
        innovation = position - state[0]
        variance = covariance[0, 0] + 0.05**2
        distance = kalman_filter.compute_distance(make_measurement(*position), 0, seconds)
        assert distance == pytest.approx(innovation @ innovation / (variance * 100**2))

        gain = covariance[:, 0] / variance
        state += np.outer(gain, innovation)
        covariance -= np.outer(gain, covariance[0])
        kalman_filter.correct(make_measurement(*position), 0, seconds)
        assert [kalman_filter.box["x"], kalman_filter.box["y"]] == pytest.approx(state[0])
        assert [kalman_filter.velocity_x, kalman_filter.velocity_y] == pytest.approx(state[1])
        assert kalman_filter.position_variance == pytest.approx(covariance[0, 0])
        assert kalman_filter.covariance == pytest.approx(covariance[0, 1])
        assert kalman_filter.velocity_variance == pytest.approx(covariance[1, 1])


def test_the_distance_wraps_around_a_panorama():
    kalman_filter = KalmanFilter(make_measurement(995))
    expected = kalman_filter.compute_distance(make_measurement(1005), 0, 0)
    assert kalman_filter.compute_distance(make_measurement(5), 1000, 0) == pytest.approx(expected)


def test_the_size_is_replaced_after_a_long_gap():
    kalman_filter = KalmanFilter(make_measurement(0))
    kalman_filter.correct(make_measurement(0, height=150), 0, 2)
    assert kalman_filter.height == pytest.approx(150)
