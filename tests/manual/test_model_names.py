"""Every vendor's model that we show to users is one that the vendor still serves."""

import ast
import re
from pathlib import Path
from typing import get_args

import genai_prices
from anthropic.resources.messages.messages import DEPRECATED_MODELS
from anthropic.types import Model
from openai.types import ChatModel

ROOT = Path(__file__).parents[2]
SHOWN = ["README.md", "docs", "examples", "runtime", "actors", "journal"]
TEXT_SUFFIXES = {".md", ".py", ".toml", ".json", ".js", ".html", ".css", ".svg", ".sh", ".txt"}
# Other vendors' names match too. They fail until that vendor's list is added to `current_models`.
MODEL_NAME = re.compile(
    r"(?<![\w-])(?:claude-(?:[a-z]+-)?\d|(?:chat)?gpt-\d|o[1-9](?=[-`\"'])|gemini-\d|grok-\d"
    r"|deepseek-(?:chat|reasoner|[rv]\d)|mistral-(?:small|medium|large))(?:[\w.-]*\w)?"
)
# OpenAI's SDK keeps retired models in its list and does not mark them.
RETIRED_AT_OPENAI = {"gpt-5", "gpt-5-2025-08-07", "gpt-5-mini", "gpt-5-mini-2025-08-07"}


def current_models():
    anthropic = {name for literal in get_args(Model) for name in get_args(literal)}
    return (anthropic - set(DEPRECATED_MODELS)) | (set(get_args(ChatModel)) - RETIRED_AT_OPENAI)


def names_in(file):
    """In the library's own source only strings and docstrings are shown, and not comments."""
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".py" and ROOT / "examples" not in file.parents and MODEL_NAME.search(text):
        values = (getattr(node, "value", None) for node in ast.walk(ast.parse(text)))
        text = "\n".join(value for value in values if isinstance(value, str))
    return set(MODEL_NAME.findall(text))


def test_every_model_that_we_show_is_current_and_has_a_price():
    files = [file for top in SHOWN for file in (ROOT / top, *(ROOT / top).rglob("*"))]
    shown = {
        (str(file.relative_to(ROOT)), name)
        for file in files
        if file.suffix in TEXT_SUFFIXES
        for name in names_in(file)
    }
    assert {"README.md", "runtime/wakeline/agent_files/overrides.py"} <= {file for file, _ in shown}
    current = current_models()
    assert sorted((file, name) for file, name in shown if name not in current) == []
    for name in {name for _, name in shown}:
        assert genai_prices.calc_price(genai_prices.Usage(input_tokens=1000), name).total_price > 0
