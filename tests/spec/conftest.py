import json
import shutil
from functools import cache

import pytest
from tiny_models import save_tiny


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """family -> (folder, transformers model), made once and not to be changed."""

    @cache
    def save(family):
        folder = tmp_path_factory.mktemp(family)
        return folder, save_tiny(family, folder)

    return save


@pytest.fixture
def copy_of(saved, tmp_path):
    """family -> a folder of the test's own."""
    return lambda family: shutil.copytree(saved(family)[0], tmp_path / family)


@pytest.fixture
def edit():
    """Set keys of a JSON file, and remove those that are given as None."""

    def edit(path, **changes):
        values = json.loads(path.read_text("utf-8")) | changes
        path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}))

    return edit
