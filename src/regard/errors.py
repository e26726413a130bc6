"""The errors that regard raises on purpose."""


class RegardError(Exception):
    """Bad input or usage. The message names the place, the cause and, where there is one, the remedy."""


class SystemFailureError(RegardError):
    """The request was sound, but the network or the disk failed it: trying again may work."""
