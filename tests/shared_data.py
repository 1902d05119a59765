"""Other people's recordings, which are kept beside the repository and never in it."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def json_lines(name):
    """The rows of a file in the data folder; none if the folder is absent."""
    if not DATA.is_dir():
        return []
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]
