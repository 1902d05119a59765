"""Checks values against a JSON Schema that the user wrote. Nothing is ever fetched."""

import itertools
from collections.abc import Mapping
from typing import Any

import msgspec

from wakeline.tools.schema.type_codec import Mismatch, TypeCodec, Unsupported
from wakeline_actors.sanitize import NO_SECRETS
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Json

_MAX_ERRORS = 5


def schema_codec(given: Mapping[str, Json]) -> TypeCodec:
    try:
        schema = NO_SECRETS.clean_json(given)
    except InvalidInput as error:
        raise Unsupported(f"its schema cannot be used: {error}") from None
    validator = _validator(schema)

    def read(value: Json, lenient: bool) -> Json:
        if errors := list(itertools.islice(validator.iter_errors(value), _MAX_ERRORS)):
            raise Mismatch("; ".join(map(_worded, errors)))
        return msgspec.to_builtins(value)  # a copy, which the tool may change

    return TypeCodec(schema, read)


def _validator(schema: dict[str, Json]) -> Any:
    import jsonschema
    import referencing
    import referencing.jsonschema

    dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise Unsupported(f"its schema is invalid at {error.json_path}: {error.message}") from None
    # Given no registry, jsonschema would download what a reference names.
    registry: referencing.Registry[Any] = referencing.Registry()
    rules = referencing.jsonschema.specification_with(dialect.META_SCHEMA["$schema"])
    root = rules.create_resource(schema)
    _check_references(root, registry.resolver_with_root(root))
    return dialect(schema, registry=registry)


def _check_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and (target := resource.contents.get("$ref")):
        try:
            resolver.lookup(target)
        except Unresolvable:
            raise Unsupported(
                f"its schema refers to {target!r}, which it does not contain; put that in $defs"
            ) from None
    for child in resource.subresources():
        _check_references(child, resolver.in_subresource(child))


def _worded(error: Any) -> str:
    from jsonschema.exceptions import best_match

    error = best_match([error])
    # The message starts with the whole value, which would crowd out what is wrong with it.
    value = repr(error.instance)
    message = error.message.replace(value, "the value") if len(value) > 60 else error.message
    return str(Mismatch(message, *error.absolute_path))
