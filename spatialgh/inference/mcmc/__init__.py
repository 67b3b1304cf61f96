"""Markov chain Monte Carlo, guided by the Laplace fit."""
