import pytest


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """A folder with a small corpus, for `toy_training.translate_digits`."""
    from toy_training import write_corpus

    return write_corpus(tmp_path_factory.mktemp("digits"))
