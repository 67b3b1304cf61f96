"""Fits of formats 1 to 3, as today's values.

Those files do not hold all that their fits depend on. What they lack is supplied here, as release 0.4.0 had it, and
must never follow a change of today's defaults. `tests/stored` has files of each format, with their predictions.
"""
