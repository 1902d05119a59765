"""Finds text that looks like a secret, by its form or by the name that it is given."""

import re

_NAMES = (
    r"(?:password|passwd|passphrase|secret|token|credentials?"
    r"|(?:api|access|account|secret|private|signing|encryption)[_ -]?key)"
)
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
# Each has one group, which is the secret. What must be in a text for it to match comes first,
# since looking for a word is many times quicker than trying a pattern at every character.
_PATTERNS = (
    (
        ("private key",),
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[\w\s+/=:,.()-](?<!-----)|\\{1,2}[nr/])++-END [A-Z ]{0,40}-----"
        r"|(?:[A-Za-z0-9\s+/=]|\\{1,2}[nr/])*+))",
    ),
    (("-", "_", "ia", "aiza", "ya29", "eyj"), rf"(?:(?<![\w-])|(?<=\\[nt]))({'|'.join(_TOKENS)})"),
    (("://",), r"""://[^\s/:@"']{0,200}:([^\s/"'\\]{1,200})@"""),
    (("hooks.slack",), r"hooks\.slack\.com/services/([\w/]{20,})"),
    (("bearer",), r"(?i)bearer +([\w.~+/=-]{16,})"),
    (
        ("authorization", "cookie"),
        rf"""(?i)(?:authorization|cookie)(?:{_QUOTE})?: *+(?:{_QUOTE})?(?:\w+ )?+"""
        r"""((?!\[redacted)[^\r\n"'\\]{8,})""",
    ),
    (
        ("pass", "secret", "token", "credential", "key"),
        rf"""(?i){_NAMES}(?:{_QUOTE})?[ \t]{{0,20}}(?:=>|:=|=|:| is:?)[ \t]{{0,20}}"""
        rf"""(?:{_QUOTE}(?!\[redacted)((?:[^"'\r\n\\]|\\(?![\\"']))++)(?={_QUOTE})"""
        # Unquoted, a plain word is more likely prose or code, such as `token: str`.
        r"""|(?!\[redacted)(?![A-Za-z_.]{0,40}[(\[])"""
        r"""((?:(?<==)|(?=[^\s"'\\,;&]{0,200}[0-9!@#$%^*+/]))[^\s"'\\,;&=]{4}[^\s"'\\,;&]*))""",
    ),
)
_COMPILED = [(hints, re.compile(pattern, re.ASCII)) for hints, pattern in _PATTERNS]
_SECRET_NAME = re.compile(rf"(?:{_NAMES}|authorization|cookie)$", re.IGNORECASE)


class Masks:
    """Gives each secret a number, so that a reader can still tell which were the same."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def of(self, secret: str) -> str:
        return f"[redacted-{self._numbers.setdefault(secret, len(self._numbers) + 1)}]"

    def text(self, text: str, *, same_length: bool = False) -> str:
        def mask(found: re.Match[str]) -> str:
            start, end = found.span(found.lastindex or 0)
            cover = "x" * (end - start) if same_length else self.of(found.string[start:end])
            return found.string[found.start() : start] + cover + found.string[end : found.end()]

        lower = text.lower()
        for hints, pattern in _COMPILED:
            if any(hint in lower for hint in hints):
                text = pattern.sub(mask, text)
        return text


def names_a_secret(key: str) -> bool:
    return _SECRET_NAME.search(key) is not None
