"""Expectation propagation, which integrates the latent vector out where Laplace's method would be biased."""
