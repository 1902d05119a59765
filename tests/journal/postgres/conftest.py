import pytest

import wakeline
from tests.journal.postgres.rig import (
    admin,  # noqa: F401
    open_pgbouncer,  # noqa: F401
    pooled_url,  # noqa: F401
    pooler,  # noqa: F401
    schema,  # noqa: F401
    server,  # noqa: F401
    url,  # noqa: F401
)


@pytest.fixture
def connect(url):  # noqa: F811
    def connect(settings="", **options):
        return wakeline.open_journal(url + settings, **options)

    return connect
