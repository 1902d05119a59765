import os
import subprocess
import sys

import trio

from bench.environments import CHECKOUT
from tests.journal.postgres.rig import DEADLINE
from wakeline.testing import serve_provider

EXAMPLE = CHECKOUT / "examples" / "temporal_fan_out.py"
AT_ONCE = 10
"""What one of the example's workers takes."""


def test_the_example_fans_sessions_out_over_two_workers(temporal, url, spawn):
    questions, asked, all_asked = [f"Why {n}?" for n in range(2 * AT_ONCE)], [], trio.Event()

    async def script(prompt):
        """It answers nothing until all are asked, which takes both workers."""
        asked.append(prompt.user_text)
        if len(asked) == len(questions):
            all_asked.set()
        await all_asked.wait()
        return prompt.user_text.replace("Why", "Because")

    with serve_provider(script) as provider:
        env = {
            "TEMPORAL_ADDRESS": temporal,
            "WAKELINE_JOURNAL": url,
            "WAKELINE_MODEL": "openai-chat:scripted",
            "OPENAI_BASE_URL": provider.url,
        }
        for _ in range(2):
            spawn(sys.executable, EXAMPLE, "work", **env)
        command = [sys.executable, EXAMPLE, "ask", *questions]
        printed = subprocess.check_output(
            command, env=os.environ | env, text=True, timeout=DEADLINE
        )
    assert printed.splitlines() == [f"Because {n}?" for n in range(2 * AT_ONCE)]
    assert sorted(asked) == sorted(questions)
