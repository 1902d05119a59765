import pytest

from tests.runtime.testing.bodies import assistant, body, text, tool, user, words
from wakeline import Usage
from wakeline.testing import Reply, StrictProvider


class Client:
    """Sends requests at the times that it is told, and gets empty replies."""

    def __init__(self, dialect, **rules):
        self.dialect, self.now = dialect, 0
        self.provider = StrictProvider("", clock=lambda: self.now, **rules)

    def admit(self, *items, **fields):
        return self.provider.admit(self.dialect, body(self.dialect, *items, **fields))

    def send(self, *items, after=0, **fields):
        self.now += after
        exchange = self.admit(*items, **fields)
        self.provider.answer(exchange, Reply())
        return exchange.received.usage


@pytest.fixture
def claude():
    return Client("anthropic")


@pytest.fixture(params=["chat", "responses"])
def gpt(request):
    client = Client(request.param)
    send, usage = client.send, {"stream_options": {"include_usage": True}}
    client.send = lambda *items, **fields: send(*items, **usage, **fields)
    return client


def marked(tokens, ttl="5m", letter="w"):
    return user([text(words(tokens, letter), ttl)])


def test_claude_caches_up_to_the_last_mark_and_nothing_unmarked(claude):
    assert claude.send(user(words(2000))) == claude.send(user(words(2000))) == Usage(2000)
    assert claude.send(marked(2000), user(words(10))) == Usage(10, cache_write=2000)
    assert claude.send(marked(2000), user(words(30))) == Usage(30, cache_read=2000)
    assert claude.send(user(words(2000))) == Usage(2000)


def test_a_moved_mark_reads_the_old_entry_and_writes_the_growth(claude):
    claude.send(marked(2000))
    grown = user(words(2000)), assistant(words(50)), marked(70)
    assert claude.send(*grown) == Usage(cache_read=2000, cache_write=120)


def test_a_top_level_mark_follows_the_end(claude):
    automatic, first = {"type": "ephemeral"}, user(words(2000))
    assert claude.send(first, cache_control=automatic) == Usage(cache_write=2000)
    usage = claude.send(first, assistant(words(1)), user(words(2)), cache_control=automatic)
    assert usage == Usage(cache_read=2000, cache_write=3)


def test_entries_are_written_only_at_marks(claude):
    claude.send(user(words(2000)), marked(1, letter="a"))
    assert claude.send(user(words(2000)), marked(1, letter="b")) == Usage(cache_write=2001)


@pytest.mark.parametrize(
    "added, second_mark, read", [(19, None, 2000), (20, None, 0), (60, "5m", 2000)]
)
def test_a_mark_tries_twenty_blocks_counting_its_own(claude, added, second_mark, read):
    claude.send(marked(2000))
    blocks = [text(words(2000), second_mark), *[text("x")] * (added - 1), text("x", "5m")]
    assert claude.send(user(blocks)) == Usage(cache_read=read, cache_write=2000 + added - read)


@pytest.mark.parametrize("ttl, seconds", [("5m", 300), ("1h", 3600)])
def test_an_entry_lives_for_its_time_from_its_last_use(claude, ttl, seconds):
    gaps = 0, seconds - 1, seconds - 1, seconds
    reads = [claude.send(marked(2000, ttl), after=gap).cache_read for gap in gaps]
    assert reads == [0, 2000, 2000, 0]


def test_an_entry_found_by_looking_back_is_refreshed_too(claude):
    claude.send(marked(2000))
    claude.send(user(words(2000)), marked(1), after=200)
    assert claude.send(marked(2000), after=200).cache_read == 2000


def test_writes_are_split_by_time_to_live(claude):
    items = marked(2000, "1h"), marked(500, "5m"), user(words(7))
    assert claude.send(*items) == Usage(7, cache_write=2500, cache_write_1h=2000)
    assert claude.send(*items, after=600) == Usage(7, cache_read=2000, cache_write=500)


def test_claude_caches_nothing_below_the_minimum(claude):
    assert claude.send(marked(1023)) == claude.send(marked(1023)) == Usage(1023)
    assert claude.send(marked(1024)) == Usage(cache_write=1024)
    assert Client("anthropic", cache_minimum=4096).send(marked(4095)) == Usage(4095)


@pytest.mark.parametrize(
    "change, read",
    [
        ({"max_tokens": 5}, 3500),
        ({"tool_choice": {"type": "none"}}, 3000),
        ({"thinking": {"type": "adaptive"}}, 3000),
        ({"system": [text(words(1000, "t"), "5m")]}, 2000),
        ({"tools": [tool("anthropic", "other")]}, 0),
        ({"model": "other"}, 0),
    ],
)
def test_a_change_loses_its_own_level_and_those_after(claude, change, read):
    # The name, the schema and the description come to 8,000 characters.
    described = {"description": "d" * 7979, "cache_control": {"type": "ephemeral"}}
    head = {"tools": [tool("anthropic") | described], "system": [text(words(1000, "s"), "5m")]}
    claude.send(marked(500), **head)
    assert claude.send(marked(500), **head | change).cache_read == read


def test_an_entry_cannot_be_read_until_its_response_begins(claude):
    claude.admit(marked(2000))
    assert claude.send(marked(2000)) == Usage(cache_write=2000)


def test_a_cleared_cache_misses_once(claude):
    claude.send(marked(2000))
    claude.provider.cache.clear()
    assert [claude.send(marked(2000)).cache_read for _ in range(2)] == [0, 2000]


@pytest.mark.parametrize("tokens, read", [(1023, 0), (1024, 1024), (1151, 1024), (1152, 1152)])
def test_gpt_reads_in_steps_of_128_from_1024(gpt, tokens, read):
    assert gpt.send(user(words(tokens))) == Usage(tokens)
    assert gpt.send(user(words(tokens)), assistant(words(300)), user(words(1))) == Usage(
        tokens + 301 - read, read
    )


@pytest.mark.parametrize("same, read", [(1000, 0), (1500, 1408)])
def test_gpt_reads_up_to_a_change_inside_a_text(gpt, same, read):
    gpt.send(user(words(same) + words(900, "a")))
    assert gpt.send(user(words(same) + words(900, "b"))).cache_read == read


def test_gpt_forgets_after_five_idle_minutes(gpt):
    reads = [gpt.send(user(words(1024)), after=gap).cache_read for gap in (0, 299, 299, 300)]
    assert reads == [0, 1024, 1024, 0]


@pytest.mark.parametrize("field", ["model", "prompt_cache_key", "tools"])
def test_gpt_shares_no_cache_across_models_keys_or_tools(gpt, field):
    gpt.send(user(words(2000)))
    value = [tool(gpt.dialect)] if field == "tools" else "other"
    assert gpt.send(user(words(2000)), **{field: value}).cache_read == 0
    assert gpt.send(user(words(2000))).cache_read == 1920
