"""The recipe for translators."""
