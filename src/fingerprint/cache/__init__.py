"""Names that stored entries refer to."""
