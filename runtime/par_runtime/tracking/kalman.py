"""A constant-velocity Kalman filter for one box.

Variances are in body heights and seconds, so the same constants serve any resolution and frame
rate, and boxes need not overlap from one frame to the next.
"""

import cython
from cython.cimports.libc.math import exp, sqrt
from cython.cimports.par_runtime.core.panorama import wrap_offset
from cython.cimports.par_runtime.tracking.structs import BoxState

MEASUREMENT_VARIANCE = cython.declare(cython.double, 0.05**2)  # of a detected centre
INITIAL_VELOCITY_VARIANCE = cython.declare(cython.double, 1.0**2)
PROCESS_NOISE = cython.declare(cython.double, 0.25)  # growth of the velocity variance per second
LOG_WIDTH_VARIANCE = cython.declare(cython.double, 0.3**2)
LOG_HEIGHT_VARIANCE = cython.declare(cython.double, 0.13**2)
SIZE_TIME_CONSTANT_SECONDS = cython.declare(cython.double, 0.1)


class KalmanFilter:
    """Filters the centre of `box`, and smooths its log size with an exponential moving average.

    The x and y axes have the same noise, so they share one 2x2 covariance matrix:
    `position_variance`, `covariance` and `velocity_variance`. In the methods, `period` is a
    panorama's width or 0, and `gap` is the number of seconds since the last measurement.
    """

    def __init__(self, measurement: BoxState) -> None:
        self.box = measurement
        self.height = exp(measurement.log_height)
        self.velocity_x = 0.0
        self.velocity_y = 0.0
        self.position_variance = MEASUREMENT_VARIANCE
        self.covariance = 0.0
        self.velocity_variance = INITIAL_VELOCITY_VARIANCE

    def predict(self, seconds: cython.double) -> cython.void:
        """Advance the state by `seconds`, under white-noise acceleration."""
        self.box.x += seconds * self.velocity_x
        self.box.y += seconds * self.velocity_y

        noise = PROCESS_NOISE * seconds
        self.position_variance += 2 * seconds * self.covariance
        self.position_variance += seconds**2 * (self.velocity_variance + noise / 3)
        self.covariance += seconds * (self.velocity_variance + noise / 2)
        self.velocity_variance += noise

    def get_innovation_variance(self) -> cython.double:
        return self.position_variance + MEASUREMENT_VARIANCE

    def compute_gate_radius(self, max_distance: cython.double) -> cython.double:
        """Return the offset in pixels beyond which `compute_distance` exceeds `max_distance`."""
        return self.height * sqrt(max_distance * self.get_innovation_variance())

    def compute_distance(
        self, measurement: BoxState, period: cython.double, gap: cython.double
    ) -> cython.double:
        """Return the squared Mahalanobis distance from `box` to `measurement`."""
        innovation_x = wrap_offset(measurement.x - self.box.x, period)
        innovation_y = measurement.y - self.box.y
        pixel_variance = self.get_innovation_variance() * self.height**2
        centre_distance = (innovation_x**2 + innovation_y**2) / pixel_variance

        width_distance = (measurement.log_width - self.box.log_width) ** 2 / LOG_WIDTH_VARIANCE
        height_distance = (measurement.log_height - self.box.log_height) ** 2 / LOG_HEIGHT_VARIANCE
        return centre_distance + (width_distance + height_distance) / (1 + gap)

    def correct(
        self, measurement: BoxState, period: cython.double, gap: cython.double
    ) -> cython.void:
        """Update the state with `measurement`."""
        innovation_x = wrap_offset(measurement.x - self.box.x, period)
        innovation_y = measurement.y - self.box.y
        position_gain = self.position_variance / self.get_innovation_variance()
        velocity_gain = self.covariance / self.get_innovation_variance()

        self.box.x += position_gain * innovation_x
        self.box.y += position_gain * innovation_y
        self.velocity_x += velocity_gain * innovation_x
        self.velocity_y += velocity_gain * innovation_y

        self.velocity_variance -= velocity_gain * self.covariance
        self.covariance -= position_gain * self.covariance
        self.position_variance -= position_gain * self.position_variance

        size_gain = 1 - exp(-gap / SIZE_TIME_CONSTANT_SECONDS)
        self.box.log_width += size_gain * (measurement.log_width - self.box.log_width)
        self.box.log_height += size_gain * (measurement.log_height - self.box.log_height)
        self.height = exp(self.box.log_height)
