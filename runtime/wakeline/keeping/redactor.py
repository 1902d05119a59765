"""Masks the secrets in records and blobs, so that an export can be shared.

The result is still a valid session, but its requests cannot be rebuilt exactly.
"""

import contextlib
import hmac
import json
import secrets as random
from collections.abc import AsyncIterable, Callable, Collection, Iterable
from enum import Enum
from typing import Any, TypeVar, cast

import msgspec

from wakeline.debugging.requests import Fidelity
from wakeline.keeping.masks import Masks
from wakeline.secret_patterns import is_value, names_a_secret
from wakeline_actors.core.results import cap
from wakeline_actors.sanitize import NO_SECRETS, Secrets
from wakeline_journal.errors import UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    AgentDefined,
    Digest,
    Json,
    Measure,
    ModelCalled,
    Record,
    ServerWork,
    Source,
    Surface,
    Target,
    ToolCall,
    ToolReturned,
    codec,
)
from wakeline_journal.session_info import Incarnation

T = TypeVar("T")
replace = msgspec.structs.replace

_HEADERS = "authorization", "cookie"
_SAMPLES = "default", "const", "enum", "examples"
"""The keywords under which a JSON Schema holds values."""


class Redactor:
    """Makes masked copies of the records and blobs of one export."""

    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self._journal = journal
        self._secrets = secrets
        self._masks = Masks()
        self._salt = random.token_bytes(16)
        self._addresses: dict[Digest, Digest] = {}
        """The digest of each masked blob, by the digest of its original."""
        self._blobs: dict[Digest, bytes] = {}
        """The masked blobs that the latest record was the first to use."""

    async def survey(self, families: Iterable[AsyncIterable[tuple[Record, Incarnation]]]) -> None:
        """Learn all the secrets first, since one may appear before the text that names it."""
        for records in families:
            with contextlib.suppress(UnknownSession):  # it was deleted just now
                async for record, session in records:
                    await self.record(record, session)
        self._addresses.clear()
        self._masks.spread()

    async def record(self, record: Record, session: Incarnation) -> Record:
        self._blobs = {}
        for digest in record.blobs():
            if digest not in self._addresses:
                data = self._masker(record, digest)(await self._journal.blob(digest, session))
                self._addresses[digest] = codec.digest(data)
                self._blobs[self._addresses[digest]] = data
        if isinstance(record, ToolReturned) and record.whole:
            return await self._capped(record, record.whole, session)
        return self.value(record)

    def forget(self, unwritten: Collection[Digest]) -> None:
        """These masked blobs were never written, so their next use must give them again."""
        self._addresses = {old: new for old, new in self._addresses.items() if new not in unwritten}

    def blob(self, digest: Digest) -> bytes:
        """A masked blob, by its new digest.

        The latest record must have been the first to use it.
        """
        return self._blobs[digest]

    def value(self, value: T) -> T:
        """A copy with every text in it masked."""
        return cast(T, self._masked(value))

    def _masked(self, value: object) -> Any:
        match value:
            case Enum():
                return value
            case str():  # any field of any kind may refer to a blob
                return self._addresses.get(value) or self._text(value)
            case tuple() | list():
                return type(value)(self._masked(item) for item in value)
            case dict() if all(isinstance(name, str) for name in value):
                return self._data(value)
            case msgspec.Struct():
                fields = {name: getattr(value, name) for name in value.__struct_fields__}
                fixed = self._fixed(value)
                masked = {n: self._masked(item) for n, item in fields.items() if n not in fixed}
                return replace(value, **masked, **fixed)
        return value

    def _data(self, value: Json, *, secret: bool = False, schema: bool = False) -> Json:
        """Mask JSON data.

        Everything under a key that names a secret is secret, but in a schema only the sample values
        are.
        """
        match value:
            case bool() | None:
                return value
            case str() | int() | float():
                text = str(value)
                masked = self._text(text)  # which also learns the key in "Bearer KEY"
                if secret and is_value(text):
                    return self._masks.of(text)
                return value if masked == text else masked
            case tuple() | list():
                return type(value)(self._data(i, secret=secret, schema=schema) for i in value)
            case dict():
                return {
                    self._text(name): self._member(name, item, secret=secret, schema=schema)
                    for name, item in value.items()
                }
        return self._masked(value)

    def _member(self, name: str, item: Json, *, secret: bool, schema: bool) -> Json:
        if schema and name not in _SAMPLES:
            if not isinstance(item, dict | list) or name in ("type", "required"):
                return self._masked(item)
        else:
            schema = False
        is_folder = name.lower() == "pwd" and str(item).startswith("/")
        is_named = (names_a_secret(name) and not is_folder) or name.lower().endswith(_HEADERS)
        return self._data(item, secret=secret or is_named, schema=schema)

    def _fixed(self, value: msgspec.Struct) -> dict[str, object]:
        """New values for the fields that are not masked as plain text.

        Hashes are replaced, since one would let someone test guesses at a secret.
        """
        match value:
            case ToolCall():
                return {"arguments": self._json(value.arguments)}
            case ModelCalled():
                return {"encoder": Fidelity.REDACTED, "sha256": ""}
            case Measure() | Surface():
                return {"hash": hmac.digest(self._salt, value.hash.encode(), "sha256").hex()[:12]}
            case ServerWork():  # a fee may be named like a secret, but its count is none
                return {"fees": {self._text(name): count for name, count in value.fees.items()}}
            case Source():
                return {"skipped": value.skipped}
            case Target():  # no live model is this one, so altered reasoning is never sent back
                return {"account": f"{self._text(value.account)} {Fidelity.REDACTED}".strip()}
        return {}

    def _text(self, text: str) -> str:
        return self._masks.text(self._secrets.clean(text))

    def _json(self, text: str) -> str:
        try:
            value = NO_SECRETS.clean_json(json.loads(text))
        except (ValueError, RecursionError):
            return self._text(text)
        masked = self._data(value)
        # The text is looked at too, since a key that is there twice is read once.
        is_clean = masked == value and self._text(text) == text
        return text if is_clean else codec.encode(masked).decode()

    def _masker(self, record: Record, digest: Digest) -> Callable[[bytes], bytes]:
        if isinstance(record, AgentDefined):
            return lambda data: codec.encode(self._data(msgspec.json.decode(data), schema=True))
        if isinstance(record, ModelCalled) or digest == getattr(record, "whole", None):
            return lambda data: self._text(data.decode()).encode()
        return self._attachment

    def _attachment(self, data: bytes) -> bytes:
        """Overwrite in place any secret that a file holds as plain text. Pictures are not read."""
        text = self._masks.text(data.decode("latin-1"), same_length=True)
        return self._secrets.clean(text).encode("latin-1")

    async def _capped(
        self, record: ToolReturned, whole: Digest, session: Incarnation
    ) -> ToolReturned:
        """Mask a capped result by capping its masked whole text again.

        The cap may have cut a secret in two, so that neither half looks like one.
        """
        if self._addresses[whole] == whole:
            return self.value(record)
        if known := self._blobs.get(self._addresses[whole]):
            text = known.decode()
        else:
            text = self._text((await self._journal.blob(whole, session)).decode())
        recall = f"recall(record={record.seq}," in record.text
        return replace(
            self.value(record), text=cap(text, len(record.text), record.seq, recall=recall)
        )
