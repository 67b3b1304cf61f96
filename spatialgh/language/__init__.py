"""What users write: expressions, effects, networks, observations, priors and links."""
