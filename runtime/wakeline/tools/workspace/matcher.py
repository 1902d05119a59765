"""The program that runs the regular expression of a search.

`re` cannot be interrupted and holds the interpreter's lock, so a pattern that backtracks for
ever would stop every session. Here it stops a process, which can be killed.

Each line of input is the JSON of a pattern, a limit and some texts. Each line of output lists
their matches as [index of the text, line number, excerpt].
"""

import itertools
import json
import re
import sys
from collections.abc import Iterator

EXCERPT_CHARS = 200


def matches(pattern: str, texts: list[str]) -> Iterator[tuple[int, int, str]]:
    search = re.compile(pattern).search
    for index, text in enumerate(texts):
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
            if found := search(line):
                yield index, number, excerpt(line, found.start())


def excerpt(line: str, at: int) -> str:
    start = max(0, min(at - EXCERPT_CHARS // 4, len(line) - EXCERPT_CHARS))
    end = start + EXCERPT_CHARS
    return ("…" if start > 0 else "") + line[start:end] + ("…" if end < len(line) else "")


if __name__ == "__main__":
    for request in sys.stdin.buffer:
        pattern, limit, texts = json.loads(request)
        print(json.dumps(list(itertools.islice(matches(pattern, texts), limit))), flush=True)
