"""The state in a call's key: what is overlooked, what the call wrote, and how a hit repeats it."""
