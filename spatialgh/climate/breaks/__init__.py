"""Breaks in station records: finding them, sizing them, and taking them out."""
