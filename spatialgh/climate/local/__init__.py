"""Step one: each station's record becomes a Gaussian likelihood of its seasonal coefficients."""
