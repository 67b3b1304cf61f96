"""Inference: the marginal posterior of the outer parameters, its mode, and approximations around it."""
