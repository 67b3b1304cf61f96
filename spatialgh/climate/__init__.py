"""Climatologies from station records: the two-step method, and what is computed from its fit."""
