"""Text before and after a model: decoding files, and finding sentences and clauses."""
