import difflib

import pytest

from wakeline.reports.diffs import diff

LINES = [f"line {number}" for number in range(100_000)]


@pytest.mark.parametrize(
    "new",
    [
        ["new", *LINES[:30]],
        [*LINES[:30], "new"],
        [*LINES[:9], "new", *LINES[10:20], *LINES[22:30]],
        [*LINES[:1], *LINES[2:30]],
    ],
)
def test_a_small_change_is_a_plain_unified_diff(new):
    expected = list(difflib.unified_diff(LINES[:30], new, n=2, lineterm=""))[2:]
    assert diff("\n".join(LINES[:30]), "\n".join(new)).split("\n") == expected


def test_one_line_is_found_in_a_long_text():
    changed = [*LINES[:70_000], "new", *LINES[70_001:]]
    shown = diff("\n".join(LINES), "\n".join(changed)).split("\n")
    assert shown[0] == "@@ -69999,5 +69999,5 @@" and shown[3:5] == ["-line 70000", "+new"]
    assert len(shown) == 7


def test_a_long_line_is_shown_where_it_differs():
    old, new = (f"{'x' * 9000} it is {time} {'y' * 9000}" for time in ("12:00", "12:01"))
    _, gone, come = diff(old, new).split("\n")
    assert "it is 12:00" in gone and "it is 12:01" in come and len(come) < 200


def test_a_rewrite_is_cut_short_and_says_so():
    shown = diff("\n".join(LINES), "\n".join(LINES).upper()).split("\n")
    assert len(shown) == 61 and shown[-1] == "[there are more differences]"
