"""Takes the notes on parameters out of a docstring. The rest stays as its author wrote it."""

import inspect
import re

import attrs

_TITLES = "(?:Args|Arguments|Parameters|Params|Attributes)"
_INDENTED = r"(?:\n*^[ \t]+.*\n)"
_SECTIONS = {
    "GOOGLE": rf"^{_TITLES}: *\n{_INDENTED}+\n*",
    "NUMPYDOC": rf"^{_TITLES} *\n-{{3,}} *\n(?:(?!.+\n-{{3,}} *\n).*\n)+",
    "REST": rf"(?:^:(?:param|parameter|arg|argument|key|keyword|type) .*\n{_INDENTED}*)+\n*",
}


@attrs.frozen
class Docstring:
    """A docstring that is split into its text and the description of each parameter."""

    text: str = ""
    parameters: dict[str, str] = attrs.field(factory=dict)


def parse_docstring(docstring: str | None) -> Docstring:
    text = inspect.cleandoc(docstring or "") + "\n"
    parameters: dict[str, str] = {}
    for style, pattern in _SECTIONS.items():
        for section in re.findall(pattern, text, re.MULTILINE):
            if notes := _notes(section, style):
                parameters |= notes
                text = text.replace(section, "", 1)
    return Docstring(text.strip(), parameters)


def class_docstring(cls: type) -> Docstring:
    text = vars(cls).get("__doc__") or ""
    # Dataclasses and named tuples without a docstring make one of their signature.
    return Docstring() if text.startswith(f"{cls.__name__}(") else parse_docstring(text)


def _notes(section: str, style: str) -> dict[str, str]:
    import docstring_parser

    try:
        # After a first line, or the parser would take the indentation out of the section.
        parsed = docstring_parser.parse(f".\n\n{section}", docstring_parser.DocstringStyle[style])
    except docstring_parser.ParseError:
        return {}
    return {
        name.strip(" *"): " ".join((parameter.description or "").split())
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
    }
