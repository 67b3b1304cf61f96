"""Training a model's networks, alone or together with its other unknowns."""
