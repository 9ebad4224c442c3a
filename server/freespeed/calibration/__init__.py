"""Fitting a profile to a user's own recordings."""
