"""Containers of settings, which count by the settings that code reads from them."""
