"""Every kind of record, for `match` and `isinstance`, with the values inside them."""

from wakeline_journal.records import *
