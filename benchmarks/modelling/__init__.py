"""The parts of language.py."""
