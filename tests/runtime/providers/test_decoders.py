"""What holds for the streams of every dialect."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runtime.providers.streams import (
    SPECS,
    decode,
    decode_pieces,
    saying,
    split,
    sse,
    text_of,
)
from wakeline.providers.wire.sse import Framer
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault

every_dialect = pytest.mark.parametrize("dialect", SPECS)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 2, 3, 1000])
def test_events_are_framed_as_the_standard_says(newline, size):
    stream = b"\xef\xbb\xbfdata: one\n\n: comment\n\nevent: x\nid: 3\ndata:two\ndata:2\n\ndata:\n\n"
    framer = Framer()
    pieces = split(stream.replace(b"\n", newline), size)
    assert [event for piece in pieces for event in framer.feed(piece)] == [b"one", b"two\n2"]


@every_dialect
def test_unicode_line_separators_do_not_end_a_line(dialect):
    text = "a\u2028b\u2029c\x85d é 😀"
    stream = saying(dialect, "TEXT").replace(b"TEXT", text.encode())
    completion, shown = decode_pieces(dialect, split(stream, 1))
    assert text_of(completion) == "".join(shown) == text


@every_dialect
def test_an_emoji_split_over_two_deltas_is_joined(dialect):
    completion, shown = decode_pieces(dialect, split(saying(dialect, "a\ud83d", "\ude00b"), 1))
    assert (text_of(completion), shown) == ("a😀b", ["a", "😀b"])


@every_dialect
def test_lone_surrogates_become_replacement_characters(dialect):
    stream = saying(dialect, "\ude00a\ud83d", "b", "\ud83d")
    completion, shown = decode_pieces(dialect, split(stream, 1))
    assert text_of(completion) == "".join(shown) == "\ufffda\ufffdb\ufffd"


@every_dialect
@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=5), st.lists(st.integers(0, 9999)))
def test_any_text_in_any_pieces_comes_back_however_the_bytes_fall(dialect, pieces, cuts):
    data = saying(dialect, *pieces)
    places = sorted({0, len(data), *(cut % len(data) for cut in cuts)})
    completion, shown = decode_pieces(dialect, [data[a:b] for a, b in itertools.pairwise(places)])
    assert text_of(completion) == "".join(shown) == "".join(pieces)


@every_dialect
def test_missing_usage_is_unknown_rather_than_zero(dialect):
    completion = decode(dialect, saying(dialect, "Hi"))
    assert (completion.usage, completion.bill, completion.context) == (None, None, None)


@every_dialect
def test_the_last_event_needs_no_blank_line(dialect):
    assert text_of(decode(dialect, saying(dialect, "Hi").rstrip())) == "Hi"


@every_dialect
def test_a_stream_cut_at_any_byte_fails_or_is_whole(dialect):
    stream = saying(dialect, "One", " two")
    outcomes = set()
    for size in range(1, len(stream)):
        try:
            outcomes.add(text_of(decode(dialect, stream[:size])))
        except ModelError as error:
            outcomes.add(error.fault)
    assert outcomes == {Fault.RETRYABLE, "One two"}


@every_dialect
def test_unknown_events_and_fields_are_passed_over(dialect):
    stream = sse({"type": "novelty", "extra": {"score": float("nan")}}) + saying(dialect, "Hi")
    assert text_of(decode(dialect, stream)) == "Hi"


@every_dialect
@pytest.mark.parametrize("event", [b"{not json", b"[1]", b'{"x":' + b"[" * 200_000], ids=range(3))
def test_an_unreadable_event_fails_the_attempt(dialect, event):
    with pytest.raises(ModelError, match="cannot be read") as caught:
        decode(dialect, b"data: " + event + b"\n\n" + saying(dialect, "Hi"))
    assert caught.value.fault is Fault.RETRYABLE


@every_dialect
def test_a_web_page_in_place_of_a_stream_points_at_the_base_url(dialect):
    with pytest.raises(ModelError, match=r"base URL.*Sign in") as caught:
        decode(dialect, b"<html>\n\nSign in</html>")
    assert caught.value.fault is Fault.FATAL


@every_dialect
def test_an_error_body_under_status_200_is_classified(dialect):
    with pytest.raises(ModelError, match="Slow down") as caught:
        decode(dialect, json.dumps({"error": {"code": 429, "message": "Slow down"}}).encode())
    assert caught.value.fault is Fault.THROTTLED
