"""The Matern field on a mesh, as the solution of a stochastic partial differential equation (SPDE)."""
