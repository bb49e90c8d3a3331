"""Saved graphs, and the differences between them."""
