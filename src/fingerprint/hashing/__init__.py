"""Objects in, digests out: the pickler, the graph walk and the registry of rules."""
