"""How results become bytes, and come back as they were."""
