"""Completes a user's choices with the defaults that suit the server and its window."""

import math
import re
from typing import Literal, TypeAlias

import attrs
import msgspec

from wakeline.providers.presets import Preset, claude_cache_minimum, preset_at
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Caching, Settings, Target

Cache: TypeAlias = bool | Literal["5m", "1h"]


@attrs.frozen(kw_only=True)
class Choices:
    provider: str
    model: str
    endpoint: str
    account: str
    settings: Settings
    native_output: bool | None
    cache: Cache
    cache_minimum: int | None

    def target(self, window: int | None, self_hosted: bool) -> Target:
        preset = preset_at(self.provider, self.endpoint, self.model, self_hosted)
        native = self.native_output
        settings = msgspec.structs.replace(
            self.settings,
            max_tokens=self.settings.max_tokens or _reply_limit(preset, window),
            native_output=self._is_among(preset.schema_models) if native is None else native,
            cache_key=bool(self.cache) and preset.cache_key,
        )
        return Target(
            self.provider,
            self.model,
            preset.dialect,
            self.endpoint,
            self.account,
            settings,
            window,
            preset.max_bytes,
            self._caching(preset) if self.cache else None,
            self_hosted,
        )

    def _is_among(self, pattern: str | None) -> bool:
        return pattern is not None and re.match(pattern, self.model) is not None

    def _caching(self, preset: Preset) -> Caching | None:
        cache, minimum = self.cache, self.cache_minimum
        if self._is_among(preset.marked_models):
            ttl = 3600 if cache == "1h" else 300
            return Caching(ttl, minimum or claude_cache_minimum(self.model), breakpoints=True)
        if isinstance(cache, str):
            raise InvalidInput(
                f"cache={cache!r} is for Claude models; others choose their own time"
            )
        return Caching((preset.caching or Caching()).ttl, minimum) if minimum else preset.caching


def _reply_limit(preset: Preset, window: int | None) -> int | None:
    if preset.max_tokens and window:
        return min(preset.max_tokens, math.ceil(window / 4))
    return preset.max_tokens
