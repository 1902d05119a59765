"""The OpenAPI document: Litestar's, from the routes' types, with our errors and our token."""

import importlib.metadata
import re
from collections.abc import Sequence
from typing import Any

import litestar
import msgspec
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.spec import Components, SecurityScheme

from wakeline.server.bodies import RequestBody
from wakeline.server.gate import OPEN_PATHS
from wakeline.server.problems import ErrorBody
from wakeline.server.request import ApiRequest
from wakeline_journal.records import Measure

_PAGE_NAME = re.compile(r"Page_[\w.]+\.(\w+)_")
"""As Litestar names `Page[Item]`."""
_ERROR = {
    "description": "An error. Its `type` names the cause.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}},
}


def route(routes: Sequence[HTTPRouteHandler]) -> HTTPRouteHandler:
    document: dict[str, Any] = {}

    @litestar.get("/openapi.json")
    async def openapi(request: ApiRequest) -> dict[str, Any]:
        if not document:
            document.update(_describe(routes))
        return {**document, "servers": [{"url": request.state["root"] or "/"}]}

    return openapi


def _describe(routes: Sequence[HTTPRouteHandler]) -> dict[str, Any]:
    """Generate the document from a second Litestar app, which is never served.

    An app with OpenAPI turned on adds documentation pages that load scripts from other sites.
    """

    @litestar.get("/openapi.json", responses={401: ResponseSpec(ErrorBody, False)})
    async def openapi() -> dict[str, Any]:
        """This document."""
        return document

    described = litestar.Litestar(
        [*routes, openapi], request_class=ApiRequest, openapi_config=_config(), logging_config=None
    )
    text = msgspec.json.encode(described.openapi_schema.to_schema()).decode()
    document: dict[str, Any] = msgspec.json.decode(_PAGE_NAME.sub(r"\1Page", text))
    _correct(document["components"]["schemas"])
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = _ERROR
            if path in OPEN_PATHS:
                operation["security"] = []
    return document


def _correct(schemas: dict[str, Any]) -> None:
    """Litestar passes over msgspec's `forbid_unknown_fields` and `array_like`."""
    for body in RequestBody.__subclasses__():
        schemas[body.__name__]["additionalProperties"] = False
    schemas.update(msgspec.json.schema_components([Measure])[1])


def _config() -> OpenAPIConfig:
    return OpenAPIConfig(
        "Wakeline",
        importlib.metadata.version("wakeline"),
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
