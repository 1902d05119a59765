import pytest

import wakeline
from tests.journal.postgres.rig import admin  # noqa: F401
from tests.journal.postgres.rig import open_pgbouncer  # noqa: F401
from tests.journal.postgres.rig import pooled_url  # noqa: F401
from tests.journal.postgres.rig import pooler  # noqa: F401
from tests.journal.postgres.rig import schema  # noqa: F401
from tests.journal.postgres.rig import server  # noqa: F401
from tests.journal.postgres.rig import url  # noqa: F401


@pytest.fixture
def connect(url):  # noqa: F811
    def connect(settings="", **options):
        return wakeline.open_journal(url + settings, **options)

    return connect
