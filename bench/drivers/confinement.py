"""Switches telemetry off, and lets the process reach the mock alone."""

import os
import socket
from collections.abc import Callable
from typing import Any

from bench.workloads import Job

ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "OPENAI_API_KEY": "mock",
    "AGNO_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def confine(job: Job) -> list[str]:
    """Call this before importing a runtime. The list that it gives grows with each refusal.

    Trio and asyncio both connect through the standard library's sockets, so this holds for both.
    An audit hook would too, but it would slow every other audited operation, and not evenly.
    """
    os.environ.clear()
    os.environ.update(ENVIRONMENT, HOME=job.home)
    if job.pacing:
        os.environ["SSL_CERT_FILE"] = job.ca_file
    refused: list[str] = []

    def guard(owner: object, name: str, address_of: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        def guarded(*args: Any, **options: Any) -> Any:
            address = address_of(*args, **options)
            if address not in (("127.0.0.1", job.port), (b"127.0.0.1", job.port)):
                refused.append(repr(address))
                raise PermissionError(f"a benchmark may reach only its mock, not {address!r}")
            return original(*args, **options)

        setattr(owner, name, guarded)

    guard(socket.socket, "connect", lambda _, address: address)
    guard(socket.socket, "connect_ex", lambda _, address: address)
    guard(socket, "getaddrinfo", lambda host, port, *_, **__: (host, port))
    return refused
