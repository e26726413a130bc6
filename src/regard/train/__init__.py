"""Training: data, the one loop, and recipes."""
