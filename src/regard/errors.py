"""The errors that regard raises on purpose."""


class RegardError(Exception):
    """Bad input or usage. The message names the place, the cause and, where there is one, the remedy."""


class SystemFailureError(RegardError):
    """The request was sound, but the network or the disk failed it: trying again may work."""


def install_extra(extra: str) -> str:
    """The remedy for a missing package. It starts from a checkout, since regard is in no package index."""
    return f'install regard with its `{extra}` extra: run pip install ".[{extra}]" in its checkout'
