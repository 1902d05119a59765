"""JSON Lines that any reader splits rightly, and that any terminal shows as text."""

import re

from wakeline_journal.records.codec import Entry

# In UTF-8: DEL, the C1 controls, the line and paragraph separators, and the bidi controls.
# JSON lets them stand bare, but `str.splitlines` or a terminal would act on them.
_UNRULY = re.compile(
    rb"\x7f|\xc2[\x80-\x9f]|\xd8\x9c|\xe2\x80[\x8e\x8f\xa8-\xae]|\xe2\x81[\xa6-\xa9]"
)


def json_line(encoded: bytes) -> bytes:
    """The codec writes no `\\u` escape above U+001F, so those made here can be undone exactly."""
    if not encoded.isascii() or b"\x7f" in encoded:
        encoded = _UNRULY.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encoded)
    return encoded + b"\n"


def record_line(entry: Entry) -> bytes:
    """A record's stored body, with its link in the chain as the last key."""
    return json_line(b'%b,"hash":"%b"}' % (entry.body[:-1], entry.hash.hex().encode()))
