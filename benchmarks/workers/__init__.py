"""The programs that are timed. Each runs in its system's own environment and imports nothing else heavy."""
