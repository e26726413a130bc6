"""A seeded mutation fuzzer for every reader of users' files. `python -m fuzzing --help`, in tests/."""
