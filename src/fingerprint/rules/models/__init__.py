"""Rules for models and their tensors."""
