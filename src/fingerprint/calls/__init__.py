"""Cached calls: the decorators, a call's key, its state and inputs, and one attempt."""
