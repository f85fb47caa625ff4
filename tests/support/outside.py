"""Files and tools that are not part of the project."""

import os
from importlib.util import find_spec

import pytest


def needs(*libraries):
    """Marks tests of optional libraries, which `make test-pytorch` installs and requires."""
    missing = [name for name in libraries if not find_spec(name)]
    is_skipped = bool(missing) and not os.environ.get("ADO_REQUIRE_PYTORCH")
    return [pytest.mark.pytorch, pytest.mark.skipif(is_skipped, reason=f"needs {' and '.join(missing)}")]


def outside(path, what):
    """CI must have every one of them, so that a skip there cannot hide a failure."""
    if path is None or not path.exists():
        (pytest.fail if os.environ.get("ADO_REQUIRE_ALL") else pytest.skip)(f"{what} is not installed")
    return path
