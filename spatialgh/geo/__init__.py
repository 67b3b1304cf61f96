"""Sites and grids: where their places are, their covariates, and their masks."""
