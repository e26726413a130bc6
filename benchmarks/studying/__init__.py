"""The parts of studies.py."""
