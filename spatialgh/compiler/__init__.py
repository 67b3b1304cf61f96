"""From a model and its data to the resolved model, and from that to arrays and compiled densities."""
