"""Latent terms: Gaussian vectors with a sparse precision, and their designs for rows of data."""
