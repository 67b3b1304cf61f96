"""Laplace's method: the marginal posterior of the outer parameters, and the Gaussian fit around its mode."""
