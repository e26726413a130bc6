import json
import shutil

import pytest


@pytest.fixture
def copy_of(tiny, tmp_path):
    """family -> a folder of the test's own."""
    return lambda family: shutil.copytree(tiny(family)[0], tmp_path / family)


@pytest.fixture
def edit():
    """Set keys of a JSON file, and remove those that are given as None."""

    def edit(path, **changes):
        values = json.loads(path.read_text("utf-8")) | changes
        path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}))

    return edit
