"""Fits and what comes of them: predictions, scores, summaries, checks and files."""
