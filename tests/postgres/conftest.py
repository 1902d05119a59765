import pytest

import wakeline
from tests.postgres.rig import admin, open_pgbouncer, pooled_url, pooler, schema, server, url  # noqa: F401


@pytest.fixture
def connect(url):  # noqa: F811
    def connect(settings="", **options):
        return wakeline.open_journal(url + settings, **options)

    return connect
