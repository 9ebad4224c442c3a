"""Closed-loop evaluation: which rates a policy still succeeds at."""
