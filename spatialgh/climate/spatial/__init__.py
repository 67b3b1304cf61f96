"""Step two: the stations' coefficients are smoothed in space, with the general engine."""
