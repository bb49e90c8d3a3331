"""Rules for built-in data and the standard library."""
