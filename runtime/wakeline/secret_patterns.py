"""Finds text that looks like a secret, by its form or by the name that it is given."""

import functools
import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

_QUOTE = r"""\\{0,3}["']"""
_TOKENS = (
    r"[spr]k[-_](?:live|test|proj|ant|or|svcacct|admin)[-_][\w-]{16,}",
    r"(?:sk|xai|pplx|glpat|pypi)-[\w-]{20,}",
    r"(?:gh[pousr]|github_pat|hf|gsk|npm|whsec)_\w{20,}",
    r"xox[abeprs]-[\w-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[\w-]{35}",
    r"ya29\.[\w-]{20,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
)
_ARGUMENTS = r"(?: (?:[^\n]|(?<=\\)\n){0,300}?)?"
# The last group that matches is the secret. What must be in a text for it to match comes first,
# since looking for a word is many times quicker than trying a pattern at every character.
_PATTERNS = (
    (
        ("private key",),
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[\w\s+/=:,.()-](?<!-----)|\\{1,2}[nr/])++-END [A-Z ]{0,40}-----"
        r"|(?:[A-Za-z0-9\s+/=]|\\{1,2}[nr/])*+))",
    ),
    (("-", "_", "ia", "aiza", "ya29", "eyj"), rf"(?:(?<![\w-])|(?<=\\[nt]))({'|'.join(_TOKENS)})"),
    (
        ("://",),
        r"""://[^\s/:@"'\[]{0,200}:"""
        r"""(?:([^\s/"'\\]{1,200})|(?!\d{1,5}/|[$<{])([^\s@"'\\]{1,200}))@""",
    ),
    (("hooks.slack",), r"hooks\.slack\.com/services/([\w/]{20,})"),
    (("bearer",), r"(?i)bearer +([\w.~+/=-]{16,})"),
    (
        ("authorization", "cookie"),
        rf"""(?i)(?:authorization|cookie)(?:{_QUOTE})?: *+(?:{_QUOTE})?(?:\w+ )?+"""
        r"""([^\r\n"'\\]{8,})""",
    ),
    (
        ("curl",),
        rf"""curl{_ARGUMENTS}\s(?:-[a-zA-Z]{{0,5}}u ?|--user[ =])"""
        rf"""(?:({_QUOTE})[^\s:]{{0,200}}:(.{{1,200}}?)\1|[^\s:]{{0,200}}:([^\s"'\\]+))""",
    ),
    (
        ("mysql",),
        rf"""mysql\w{{0,10}}{_ARGUMENTS}\s-p(?:({_QUOTE})(.{{1,200}}?)\1|([^\s"'\\]+))""",
    ),
)
_FORMS = [(hints, re.compile(pattern, re.ASCII)) for hints, pattern in _PATTERNS]

_KEYS = "api|access|account|secret|private|signing|encryption"
_NAME_HINTS = "pass", "pwd", "secret", "token", "credential", "key"
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_NAME = re.compile(
    rf"(?:pass(?:words?|wd|phrase)|secrets?|token|credentials?|(?:{_KEYS}) ?keys?"
    r"|(?:api|access|auth|refresh) ?tokens|\bpass|\bpwd)\b"
)
_ABOUT_A_SECRET = re.compile(
    r"\b(?:at|budget|cost|count|dir|enabled|endpoint|env|expires|expiry|field|file|format|ids?"
    r"|index|len|length|limit|max|min|names?|path|policy|rate|required|seconds|size|stdin|through"
    r"|timeout|ttl|type|uri|url|usage|used|var)$"
)
_LABEL = re.compile(
    rf"(?<![\w-])(?P<name>(?i:(?:{_KEYS}) (?=key))?[\w-]++)(?P<quote>{_QUOTE})?"
    r"(?P<sign>[ \t]{0,20}+(?:=>|:=|=|:)| is\b:?|>|(?= ))[ \t]{0,20}+",
    re.ASCII,
)
_STRING = rf"(?P<quote>{_QUOTE})(?P<value>(?:(?!(?P=quote))(?:\\{{3}}.|\\.|[^\r\n\\]))*+)(?P=quote)"
_QUOTED = re.compile(_STRING)
_OPENING = re.compile(rf"(?:[\[{{](?:\s|\\n){{0,80}}+){{1,3}}{_QUOTE}")
_MEMBER = re.compile(rf"{_STRING}(?P<key> ?:)?|(?P<opens>[\[{{])|(?P<closes>[\]}}])|[\"']")
_ELEMENT = re.compile(r"(?:<!\[CDATA\[(.{1,1000}?)\]\]>|([^<\r\n]{1,1000}+))</")
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?(?=[\s,}\]]|\\n|$)")
_BARE = re.compile(
    r"(?![=:]|[A-Za-z_.]{1,40}[(\[]|\$[{(]|\$[A-Z_]{2,40}\b)"
    r"""(?:[^\s"'\\,;&]|["'](?=\w)|\\(?![nrt"'\\])"""
    # One of these ends the value only if another setting follows, or nothing.
    r"""|[,;&](?![\s"'\\]|$|&\s|(?:[A-Z]\w{1,20} )?[\w.-]{1,40}=)){4,}+"""
)
_NO_VALUE = re.compile(
    r"(?i)(?:true|false|null|none|undefined|string|bytes|number|bool|boolean|secretstr|required"
    r"|optional|flag|option|argument|\[redacted-\d+\]|\[wakeline:secret\])[).]?"
)
_UNLIKE_A_WORD = re.compile(r"[0-9!@#$%^*+/]")
_LINE_START = re.compile(r"(?:^|\n|\\n)[ \t\d|:>+-]*+\Z")
_LINE_END = re.compile(r"[ \t]{0,80}+(?:[\r\n#]|\\[rn]|\Z)")


class SecretSpan(NamedTuple):
    """The position of a secret in a text."""

    start: int
    end: int
    quote: str = ""
    """What goes round the mask of a number, so that JSON stays JSON."""


def secret_spans(text: str) -> Iterator[SecretSpan]:
    """Find what looks like a secret. The spans come in no order, and may overlap."""
    lower = text.lower()
    for hints, pattern in _FORMS:
        if any(hint in lower for hint in hints):
            yield from (
                SecretSpan(*found.span(found.lastindex or 0)) for found in pattern.finditer(text)
            )
    if any(hint in lower for hint in _NAME_HINTS):
        at = 0
        while label := _LABEL.search(text, at):
            is_secret = names_a_secret(label["name"])
            at = (yield from _values(text, label)) if is_secret else label.end()


@functools.lru_cache(4096)
def names_a_secret(name: str) -> bool:
    """Whether a name suggests that its value is secret.

    `SECRET_KEY_BASE` and `dbPass` do. `token_count` and `max_tokens` do not.
    """
    words = " ".join(_NAME_WORD.findall(name)).lower()
    return bool(_SECRET_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def is_value(text: str) -> bool:
    """Whether a text could be a secret, unlike a placeholder such as `null`, a type or a mask."""
    return bool(text) and not _NO_VALUE.fullmatch(text)


def _values(text: str, label: re.Match[str]) -> Generator[SecretSpan, None, int]:
    """Yield the values that follow a secret's name.

    Returns how far it has read, so that no text is read twice.
    """
    at, sign = label.end(), label["sign"]
    if not sign and not (label["name"].startswith("--") and text[at : at + 1] != "-"):
        return at
    if sign == ">":
        if element := _ELEMENT.match(text, at):
            yield SecretSpan(*element.span(element.lastindex or 0))
        return element.end() if element else at
    if quoted := _QUOTED.match(text, at):
        yield SecretSpan(*quoted.span("value"))
        return quoted.end()
    if _OPENING.match(text, at):
        return (yield from _members(text, at))
    if label["quote"] and (number := _NUMBER.match(text, at)):
        yield SecretSpan(*number.span(), label["quote"])
        return number.end()
    if bare := _BARE.match(text, at):
        if _is_setting(text, label, bare):
            yield SecretSpan(*bare.span())
            return bare.end()
        return max(at, bare.end() - 200)  # it may end with another name
    return at


def _members(text: str, at: int) -> Generator[SecretSpan, None, int]:
    """The strings in a list or an object, less the keys."""
    depth = 0
    for found in _MEMBER.finditer(text, at):
        depth += bool(found["opens"]) - bool(found["closes"])
        if found["quote"] and not found["key"]:
            yield SecretSpan(*found.span("value"))
        if not depth or found[0] in ("'", '"'):
            return found.end()
    return len(text)


def _is_setting(text: str, label: re.Match[str], value: re.Match[str]) -> bool:
    """Whether an unquoted value is a setting, and not prose or code such as `token: Token`."""
    name, sign = label["name"], label["sign"]
    if name.lower() == "pwd" and value[0].startswith("/"):
        return False  # the shell's folder
    if not sign or label[0].endswith("=") or (name.isupper() and "_" in name and sign != " is"):
        return True
    starts_line = _LINE_START.search(text, max(0, label.start() - 80), label.start())
    if name.lower() == "pass" and not (starts_line and name.islower()):
        return False  # a test's verdict, or a pass over something
    if _UNLIKE_A_WORD.search(value[0]):
        return True
    is_alone = (starts_line or "passw" in name.lower()) and _LINE_END.match(text, value.end())
    is_word = value[0].replace("-", "").isalpha() and value[0].lower() != name.lower()
    return bool(is_alone and is_word and not sign.startswith(" is"))
