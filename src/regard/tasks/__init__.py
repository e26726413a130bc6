"""Whole jobs: text in, text out."""
