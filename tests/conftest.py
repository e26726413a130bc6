import signal
from functools import cache
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of public test sets, which lies beside the checkout and is never committed."""
    if not DATA.is_dir():
        pytest.skip("the test sets are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def news(data):
    """The English side of newstest2014."""
    return (data / "newstest2014" / "newstest2014.en").read_text("utf-8").split("\n")[:-1]


@pytest.fixture(scope="session", autouse=True)
def private_weight_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGARD_CACHE", str(tmp_path_factory.mktemp("weight-cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell starts its background jobs with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny(family) gives the folder of a small random model and the transformers model saved there."""
    from tiny_models import save_tiny  # the kernels' tests also run where there is no torch

    @cache
    def saved(family):
        folder = tmp_path_factory.mktemp(family)
        return folder, save_tiny(family, folder)

    return saved


@pytest.fixture(scope="session")
def t5():
    """t5-small from English to German, with the default settings."""
    import regard

    return regard.Translator("google-t5/t5-small", source="en", target="de")
