"""Rules for tokenizers.

Each drops known volatile fields by name and counts all else, so that a field added by a later
release causes at worst a miss. None changes or copies a tokenizer.
"""
