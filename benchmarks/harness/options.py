"""The command line of a race."""

import argparse
import sys
from collections.abc import Callable, Sequence

from harness.commands import BenchmarkError, positive
from regard import RegardError
from regard.kernels import default_threads


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str) -> None:
        super().__init__(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
        self.add_count("--threads", default_threads(), "for every system, and for the machine's limits")

    def add_count(self, flag: str, default: int, meaning: str) -> None:
        self.add_argument(
            flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )

    def add_names(self, flag: str, choices: Sequence[str], default: Sequence[str]) -> None:
        meaning = f"any of {', '.join(choices)} (default: {' '.join(default)})"
        self.add_argument(flag, nargs="+", choices=choices, default=default, metavar="NAME", help=meaning)

    def add_peer_flags(self) -> None:
        self.add_argument(
            "--this-python", action="store_true", help="use its peers, instead of installing them apart"
        )
        self.add_argument(
            "--tune", action="store_true", help="search for the peers' settings even if they are remembered"
        )

    def run(self, benchmark: Callable[[argparse.Namespace], str]) -> None:
        try:
            print(benchmark(self.parse_args()))
        except (BenchmarkError, RegardError) as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
