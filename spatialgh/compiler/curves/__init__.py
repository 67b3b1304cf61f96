"""Starts and default priors for expressions that are not linear in their unknowns, in the units of the data."""
