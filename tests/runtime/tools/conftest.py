import types

import pytest

from wakeline.tools import workspace_tools


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    return folder


@pytest.fixture
def tools(root):
    return types.SimpleNamespace(**{made.name: made for made in workspace_tools(root)})
