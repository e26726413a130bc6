"""Attention weights as arrays: from a model that we run, or as a caller gives them."""
