"""Schemathesis against `serve`. FUZZ_EXAMPLES raises the budget, and adds the slower phases."""

import json
import os
import subprocess
import sys

import trio

from tests.runtime.server.host import TOKEN, client, open_served

CHECKS = "not_a_server_error,ignored_auth,response_schema_conformance,content_type_conformance"
SETTINGS = """
[[operations]]
include-operation-id = "follow"
request-timeout = 0.2
"""


def or_known(schema, *values):
    return {"anyOf": [{"enum": list(values)}, schema]}


def lead_to_what_exists(document, items):
    """Left to itself, it would meet only sessions, agents and items that are not there."""
    for operations in document["paths"].values():
        for operation in operations.values():
            name = operation["operationId"]
            ids = {"delete_session": ["spare"], "wait": ["rested"]}
            known = {"id": ids.get(name, ["done", "failed", *items]), "item": items.values()}
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "path" and parameter["name"] in known:
                    parameter["schema"] = {"enum": [*known[parameter["name"]]], "type": "string"}
    schemas = document["components"]["schemas"]
    schemas["ChatRequest"]["properties"]["model"] = {"enum": ["support"]}
    roles = {"enum": ["user", "assistant", "system", "tool"]}
    message = {"role": roles, "content": or_known({"type": ["string", "array"]}, "hello")}
    for name in "ChatRequest", "History":
        shaped = {"type": "object", "properties": message, "required": list(message)}
        schemas[name]["properties"]["messages"]["items"] = shaped


async def test_no_request_gets_a_500_or_an_answer_without_the_token(tmp_path):
    examples, items = os.environ.get("FUZZ_EXAMPLES"), {}
    async with open_served(tmp_path) as served, client(served.url) as http:
        openings = {"done": "look", "spare": "hi", "failed": "fail", "a": "refund", "q": "ask"}
        for session, text in {**openings, "rested": "hi"}.items():
            result = await http.post(f"/v1/sessions/{session}/run", json={"text": text})
            for item in result.json().get("pending", ()):
                items[session] = item["id"]
        document = (await http.get("/openapi.json")).json()
        lead_to_what_exists(document, items)
        (tmp_path / "openapi.json").write_text(json.dumps(document))
        (tmp_path / "schemathesis.toml").write_text(SETTINGS)
        options = {
            "--url": served.url,
            "--header": f"Authorization: Bearer {TOKEN}",
            "--checks": CHECKS,
            "--phases": "coverage,fuzzing" if examples else "fuzzing",
            "--max-examples": examples or "10",
            "--seed": "1",
            "--warnings": "off",
            "--suppress-health-check": "all",
        }
        flags = [f"{name}={value}" for name, value in options.items()]
        done = await trio.run_process(
            [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", *flags],
            cwd=tmp_path,
            env={**os.environ, "NO_PROXY": "127.0.0.1"},
            capture_stdout=True,
            stderr=subprocess.STDOUT,
            check=False,
        )
        metrics = (await http.get("/metrics")).text

    print(done.stdout.decode(), metrics)
    assert done.returncode == 0
    assert f"Tested: {sum(map(len, document['paths'].values()))}" in done.stdout.decode()
    assert 'status="5' not in metrics
    assert 'status="401"' in metrics
    assert (tmp_path / "stderr").read_text() == ""
