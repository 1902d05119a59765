"""The dialects, by the name that a target gives."""

from collections.abc import Mapping

import attrs

from wakeline.providers.anthropic.decoder import AnthropicDecoder
from wakeline.providers.anthropic.encoder import AnthropicEncoder
from wakeline.providers.chat.decoder import ChatDecoder
from wakeline.providers.chat.encoder import ChatEncoder
from wakeline.providers.responses.decoder import ResponsesDecoder
from wakeline.providers.responses.encoder import ResponsesEncoder
from wakeline.providers.wire.decoder import Decoder
from wakeline_actors.model.protocol import Dialect


@attrs.frozen
class Api:
    path: str
    encoder: Dialect
    decoder: type[Decoder]


APIS = {
    "chat": Api("/chat/completions", ChatEncoder(), ChatDecoder),
    "responses": Api("/responses", ResponsesEncoder(), ResponsesDecoder),
    "anthropic": Api("/messages", AnthropicEncoder(), AnthropicDecoder),
}

DIALECTS: Mapping[str, Dialect] = {name: api.encoder for name, api in APIS.items()}
