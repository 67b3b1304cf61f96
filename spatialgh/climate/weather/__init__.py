"""Daily weather: the dependence of the days' normal scores, and ensembles drawn from it."""
