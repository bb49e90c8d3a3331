"""Entries in local and shared folders, their locks and upkeep. Knows nothing of functions."""
