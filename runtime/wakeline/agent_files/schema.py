"""The keys of a TOML agent. One that is None was left out, and keeps the library's default."""

from typing import Any, Literal

import attrs


@attrs.frozen(kw_only=True)
class ModelTable:
    """The settings of one model. A plain string stands for a table with only a `spec`."""

    spec: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    window: int | None = None
    concurrency: int | None = None
    rpm: float | None = None
    account: str | None = None
    max_tokens: int | None = None
    effort: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    native_output: bool | None = None
    extra_body: dict[str, Any] | None = None
    extra_headers: dict[str, str] | None = None
    extra_headers_env: dict[str, str] | None = None
    cache: bool | Literal["5m", "1h"] | None = None
    cache_minimum: int | None = None
    first_byte_timeout: float | None = None
    idle_timeout: float | None = None


@attrs.frozen(kw_only=True)
class LimitsTable:
    """The `[limits]` table. TOML has no null, so `false` lifts a limit that has a default."""

    steps: int | Literal[False] | None = None
    tokens: int | None = None
    seconds: float | None = None
    cost: float | None = None
    repeats: int | Literal[False] | None = None
    output_retries: int | None = None


@attrs.frozen(kw_only=True)
class RetryTable:
    """The `[retry]` table, which says how failed model calls are retried."""

    attempts: int | None = None
    delay: float | None = None
    max_delay: float | None = None
    patience: float | None = None


@attrs.frozen(kw_only=True)
class ApprovalTable:
    """The `[approval]` table, which says which calls wait for a person."""

    writes: bool = True
    shell: bool = True
    secret_files: bool = True
    tools: list[str] = attrs.field(factory=list)
    ttl: float | None = None


@attrs.frozen(kw_only=True)
class CompactionTable:
    """The `[compaction]` table: a strategy, its options, and when it runs."""

    strategy: str = "summarize"
    when: Literal["needed", "cheapest"] | None = None
    tail_steps: int | None = None
    tail_tokens: int | None = None
    # The rest belong to the strategy.
    model: ModelTable | None = None
    sections: list[str] | None = None
    tokens: int | None = None
    steps: int | None = None


@attrs.frozen(kw_only=True)
class ExtensionTable:
    """One entry of `[[extensions]]`: a named addition to the prompt."""

    name: str
    text: str | None = None
    files: list[str] = attrs.field(factory=list)
    optional: bool = False
    cap: int | None = None


@attrs.frozen(kw_only=True)
class MCPTable:
    """One `[mcp.NAME]` table: how to reach an MCP server, and which of its tools to offer."""

    command: str | None = None
    args: list[str] | None = None
    cwd: str | None = None
    env: dict[str, str] = attrs.field(factory=dict)
    env_from: dict[str, str] = attrs.field(factory=dict)
    url: str | None = None
    url_env: str | None = None
    headers: dict[str, str] = attrs.field(factory=dict)
    headers_env: dict[str, str] = attrs.field(factory=dict)
    bearer_token_env: str | None = None
    public: list[str] = attrs.field(factory=list)
    prefix: str | None = None
    include: list[str] | None = None
    exclude: list[str] | None = None
    approval: bool | list[str] | None = None
    trust_hints: bool | None = None
    timeout: float | Literal[False] | None = None
    connect_timeout: float | None = None


@attrs.frozen(kw_only=True)
class AgentFile:
    """The top-level table of a TOML agent file."""

    name: str
    description: str | None = None
    model: ModelTable = ModelTable()
    fallbacks: list[ModelTable] = attrs.field(factory=list)
    instructions: str = ""
    extensions: list[ExtensionTable] = attrs.field(factory=list)
    workspace: str | None = None
    pass_env: list[str] | None = None
    tools: list[str] = attrs.field(factory=list)
    mcp: dict[str, MCPTable] = attrs.field(factory=dict)
    output: str | None = None
    hooks: list[str] = attrs.field(factory=list)
    policies: list[str] = attrs.field(factory=list)
    approval: ApprovalTable = ApprovalTable()
    limits: LimitsTable = LimitsTable()
    retry: RetryTable = RetryTable()
    compaction: CompactionTable = CompactionTable()
    recall: bool | None = None
    unattended: bool | None = None
    result_cap: int | None = None


def given(table: Any, *left_out: str) -> dict[str, Any]:
    """The keys that a table sets, as keyword arguments."""
    keys = attrs.asdict(table, recurse=False)
    return {key: value for key, value in keys.items() if value is not None and key not in left_out}
