"""What a code object does, read from its instructions alone."""
