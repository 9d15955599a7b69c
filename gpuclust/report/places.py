"""Clusters on the globe, which a centre and a radius describe better than medians: longitudes wrap."""

import math

import numpy as np

from gpuclust.preprocessing.scaling import EARTH_RADIUS_KM
from gpuclust.report.sample import ReportSample, as_euclidean
from gpuclust.report.words import number


def locate(sample: ReportSample, cluster: int) -> tuple[float, float, float]:
    """The latitude and longitude of a cluster's centre, and the kilometres within which half of its rows lie."""
    directions = as_euclidean(sample.features[sample.labels == cluster], "haversine")
    x, y, z = centre = directions.mean(axis=0)
    angles = np.arctan2(np.linalg.norm(np.cross(directions, centre), axis=1), directions @ centre)
    north, east = math.atan2(z, math.hypot(x, y)), math.atan2(y, x)
    return math.degrees(north), math.degrees(east), float(np.median(angles)) * EARTH_RADIUS_KM


def name_place(north: float, east: float, radius: float) -> tuple[str, str]:
    """A name and a gist."""
    decimals = max(math.ceil(2.5 - math.log10(max(radius, 0.05))), 0)  # a degree is some 100 km
    name = f"around {abs(north):.{decimals}f}°{'NS'[north < 0]} {abs(east):.{decimals}f}°{'EW'[east < 0]}"
    return name, f"{name} (half within {number(round(radius, 3))} km)"
