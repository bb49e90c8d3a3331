"""The decorators, and the stores that keep their results."""
