"""What each provider needs, as data.

Requests are rebuilt from the journal through these rows, so a change to a field that an encoder
reads needs a new version of that dialect.
"""

import functools
import re
from typing import Literal
from urllib.parse import urlsplit

import attrs

from wakeline_journal.records import Caching, Target


@attrs.frozen(kw_only=True)
class Preset:
    """The defaults describe a server that is only known to speak Chat Completions."""

    dialect: str = "chat"
    url: str = ""
    root: str = ""
    """The path that a bare host stands for."""
    url_variables: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"
    domains: tuple[str, ...] = ()
    """The vendor's own. They need a key, and may have the one from the environment."""
    local: bool = False
    """Whether it is a server that users run themselves."""
    elsewhere: "tuple[tuple[str, Preset], ...]" = ()
    """Away from the vendor's host, the first row whose pattern fits the model's name applies."""

    max_tokens: int | None = None
    """The reply limit to send where the provider demands one."""
    max_bytes: int | None = None
    max_image: int | None = None
    """The largest image, in characters of Base64."""
    images: bool = True
    pdf_part: Literal["file", "image_url", "document_url"] | None = "file"
    """How Chat Completions carries a PDF. None if the provider takes none."""
    caching: Caching | None = None
    cache_key: bool = False
    marked_models: str | None = None
    """A pattern for the models that cache only what a request marks."""
    schema_models: str | None = None
    """A pattern for the models that are sure to take an output schema, also beside tools."""

    # The rest is read by the Chat Completions encoder alone.
    limit_field: str = "max_tokens"
    nested_effort: bool = False
    usage_option: bool = True
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning_details", "extra_content")
    """The fields of a reply that the server wants back."""
    needs_reasoning: bool = False
    """Whether a reply without `reasoning_content` is refused, even another model's."""
    needs_signature: bool = False
    """Whether a reply's first call is refused without a thought signature."""
    user_after_tool: bool = True

    def owns(self, host: str) -> bool:
        return any(f".{host}".endswith(f".{domain}") for domain in self.domains)

    def at(self, host: str, model: str) -> "Preset":
        rows = () if self.owns(host) else self.elsewhere
        return next((row for pattern, row in rows if re.match(pattern, model)), self)


_MIB = 2**20
# Names that only a gateway to OpenAI would serve, with any prefix of its own. Not gpt-oss.
_OPENAI_MODELS = r"(.*[/:])?(gpt-\d|chatgpt-|codex-|o\d(-|$))"
_OPENAI_REASONERS = r"(.*[/:])?(gpt-[5-9]|codex-|o\d(-|$))"
_OPENAI_GATEWAY = Preset(caching=Caching(), cache_key=True)

_ANTHROPIC = Preset(
    dialect="anthropic",
    url="https://api.anthropic.com/v1",
    url_variables=("ANTHROPIC_BASE_URL",),
    key_variables=("ANTHROPIC_API_KEY",),
    key_header="x-api-key",
    domains=("api.anthropic.com",),
    max_tokens=32_000,
    max_bytes=32_000_000,
    max_image=10 * _MIB,
    marked_models="",
)

_OPENAI = Preset(
    url="https://api.openai.com/v1",
    url_variables=("OPENAI_BASE_URL",),
    key_variables=("OPENAI_API_KEY",),
    domains=("api.openai.com",),
    max_bytes=50_000_000,
    caching=Caching(),
    cache_key=True,
    schema_models=r"gpt-(4o(?!-2024-05)|4\.1|[5-9])|o[3-9]",
    limit_field="max_completion_tokens",
)

PRESETS = {
    "anthropic": attrs.evolve(
        _ANTHROPIC,
        elsewhere=(("", attrs.evolve(_ANTHROPIC, max_image=5 * _MIB)),),  # as on Bedrock
    ),
    "openai": attrs.evolve(
        _OPENAI,
        dialect="responses",
        elsewhere=(
            (_OPENAI_MODELS, attrs.evolve(_OPENAI_GATEWAY, dialect="responses")),
            ("", Preset(dialect="responses", cache_key=True)),
        ),
    ),
    "openai-chat": attrs.evolve(
        _OPENAI,
        elsewhere=(
            (_OPENAI_REASONERS, attrs.evolve(_OPENAI_GATEWAY, limit_field="max_completion_tokens")),
            (_OPENAI_MODELS, _OPENAI_GATEWAY),
            ("", Preset()),
        ),
    ),
    "azure": Preset(
        root="/openai/v1",
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        key_variables=("AZURE_OPENAI_API_KEY",),
        key_header="api-key",
        domains=("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
        caching=Caching(),
        limit_field="max_completion_tokens",
    ),
    "deepseek": Preset(
        url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        domains=("api.deepseek.com",),
        caching=Caching(ttl=3600, minimum=64),
        images=False,
        pdf_part=None,
        needs_reasoning=True,
    ),
    "gemini": Preset(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        domains=("generativelanguage.googleapis.com",),
        max_bytes=20_000_000,
        pdf_part="image_url",
        needs_signature=True,
    ),
    "groq": Preset(
        url="https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        domains=("api.groq.com",),
        max_image=4 * _MIB,
        limit_field="max_completion_tokens",
        pdf_part=None,
        reasoning_fields=(),
    ),
    "llamacpp": Preset(
        url="http://127.0.0.1:8080/v1",
        root="/v1",
        url_variables=("LLAMACPP_BASE_URL",),
        key_variables=("LLAMA_API_KEY",),
        local=True,
        pdf_part=None,
    ),
    "mistral": Preset(
        url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        domains=("api.mistral.ai",),
        usage_option=False,
        pdf_part="document_url",
        reasoning_fields=("thinking",),
        user_after_tool=False,
    ),
    "ollama": Preset(
        url="http://127.0.0.1:11434/v1",
        root="/v1",
        url_variables=("OLLAMA_BASE_URL", "OLLAMA_HOST"),
        local=True,
        pdf_part=None,
        reasoning_fields=("reasoning",),
    ),
    "openrouter": Preset(
        url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        domains=("openrouter.ai",),
        marked_models="anthropic/",
        nested_effort=True,
        reasoning_fields=("reasoning_details", "reasoning"),
    ),
    "vllm": Preset(
        url="http://127.0.0.1:8000/v1",
        root="/v1",
        url_variables=("VLLM_BASE_URL",),
        key_variables=("VLLM_API_KEY",),
        local=True,
        pdf_part=None,
        reasoning_fields=("reasoning", "reasoning_content"),
    ),
    "xai": Preset(
        url="https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        domains=("api.x.ai",),
        pdf_part=None,
    ),
}

KEY_VARIABLES = tuple(sorted({name for row in PRESETS.values() for name in row.key_variables}))

_CLAUDE_CACHE_MINIMUMS = {r"opus-4[-.][56]|haiku-4[-.]5": 4096, r"(fable|opus)-5": 512}


def claude_cache_minimum(model: str) -> int:
    sizes = (size for pattern, size in _CLAUDE_CACHE_MINIMUMS.items() if re.search(pattern, model))
    return next(sizes, 1024)


def preset_of(target: Target) -> Preset:
    return preset_at(target.provider, target.endpoint, target.model, target.self_hosted)


@functools.lru_cache(maxsize=256)
def preset_at(provider: str, endpoint: str, model: str, self_hosted: bool) -> Preset:
    """On a user's own server, a model can be given any name."""
    host = urlsplit(endpoint).hostname or ""
    return PRESETS.get(provider, Preset()).at(host, "" if self_hosted else model)
