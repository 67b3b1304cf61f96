"""Factors of a precision that is mostly a Kronecker product of time and space, with a weight on each of its values."""
