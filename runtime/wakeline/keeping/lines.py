"""JSON Lines that any reader splits rightly, and that any terminal shows as text."""

import re

from wakeline_journal.records import codec
from wakeline_journal.records.codec import Entry

# In UTF-8: DEL, the C1 controls, the line and paragraph separators, and the bidi controls.
# JSON lets them stand bare, but `str.splitlines` or a terminal would act on them.
_UNSAFE_CHARS = re.compile(
    rb"\x7f|\xc2[\x80-\x9f]|\xd8\x9c|\xe2\x80[\x8e\x8f\xa8-\xae]|\xe2\x81[\xa6-\xa9]"
)
_ESCAPE = re.compile(rb"\\u([0-9a-f]{4})|\\\\")
_HASH = re.compile(rb',"hash":"([0-9a-f]{32})"}')
_HASH_BYTES = len(b',"hash":""}') + 32


def json_line(encoded: bytes) -> bytes:
    """Make a line of encoded JSON, with the characters that are unsafe to print escaped.

    The codec writes no `\\u` escape above U+001F, so those made here can be undone exactly.
    """
    if not encoded.isascii() or b"\x7f" in encoded:
        encoded = _UNSAFE_CHARS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encoded)
    return encoded + b"\n"


def record_line(entry: Entry) -> bytes:
    """A record's stored body, with its link in the chain as the last key."""
    return _with_hash(entry.body, entry.hash)


def hashed_line(body: bytes) -> bytes:
    """A line that is no record, with a hash of its own as the last key."""
    return _with_hash(body, codec.chain(codec.GENESIS, body))


def split_line(line: bytes) -> tuple[bytes, bytes]:
    """The bytes that a line was made from, and its hash. Raises ValueError if it has none."""
    found = _HASH.fullmatch(line, max(0, len(line) - _HASH_BYTES))
    if found is None:
        raise ValueError("it does not end with its hash")
    body, link = line[: found.start()] + b"}", bytes.fromhex(found[1].decode())
    return (_ESCAPE.sub(_unescaped, body) if b"\\u" in body else body), link


def _with_hash(body: bytes, link: bytes) -> bytes:
    return json_line(b'%b,"hash":"%b"}' % (body[:-1], link.hex().encode()))


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = int(escape[1] or b"0", 16)
    return chr(code).encode() if code >= 0x7F else escape[0]
