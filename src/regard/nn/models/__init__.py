"""Whole models: how they are built, loaded, saved and searched."""
