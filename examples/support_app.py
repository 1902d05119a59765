"""A support app for many tenants. Answers stream to the browser, and staff approve refunds.

    pip install fastapi uvicorn
    export WAKELINE_MODEL=anthropic:claude-sonnet-5-5
    export SUPPORT_TOKENS='{"one-secret": ["acme", "customer"], "another": ["acme", "staff"]}'
    uvicorn support_app:app --app-dir examples

Then open http://127.0.0.1:8000/#one-secret. The tokens stand in for your own log-in.
"""

import asyncio
import contextlib
import json
import os
import sqlite3
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse

import wakeline

TOKENS = json.loads(os.environ["SUPPORT_TOKENS"])
PAGE = """<!doctype html><title>Support</title>
<pre id="log" style="white-space: pre-wrap"></pre>
<form><input name="text" aria-label="Message" required autofocus> <button>Send</button></form>
<script>
const log = document.getElementById("log"), form = document.forms[0];
form.onsubmit = async (submit) => {
  submit.preventDefault();
  const text = form.text.value, draft = document.createElement("span");
  form.reset();
  log.append(`\\n> ${text}\\n`, draft);
  const response = await fetch("/chats/main", {
    method: "POST",
    headers: {"content-type": "application/json", "x-token": location.hash.slice(1)},
    body: JSON.stringify({text, id: crypto.randomUUID()}),
  });
  if (!response.ok) return draft.append(await response.text());
  let rest = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + chunk).split("\\n");
    rest = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line))) {
      if (event.void) draft.replaceChildren();
      draft.append(event.text ?? "");
    }
  }
};
</script>"""


@wakeline.tool(approval=True, idempotent=True)
def refund(order: str, cents: int, call: wakeline.ToolContext) -> str:
    """Pay money back for an order."""
    with contextlib.closing(sqlite3.connect("refunds.db")) as ledger, ledger:
        ledger.execute("CREATE TABLE IF NOT EXISTS refunds (key UNIQUE, tenant, item, cents)")
        row = call.idempotency_key, call.context["tenant"], order, cents
        ledger.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?)", row)
    return "refunded"


agent = wakeline.Agent(
    "support",
    model=os.environ["WAKELINE_MODEL"],
    instructions=lambda context: f"You help the customers of {context['tenant']}.",
    tools=[refund],
)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI):
    async with wakeline.open_runtime(agent) as app.state.runtime:
        worker = asyncio.create_task(app.state.runtime.work())
        yield
        worker.cancel()


app = FastAPI(lifespan=lifespan)


def tenant_of(role: str):
    def check(x_token: Annotated[str, Header()] = "") -> str:
        tenant, actual = TOKENS.get(x_token, (None, None))
        if actual != role:
            raise HTTPException(403)
        return tenant

    return Annotated[str, Depends(check)]


Customer, Staff = tenant_of("customer"), tenant_of("staff")


@app.exception_handler(wakeline.WakelineError)
def refuse(request, error):
    return JSONResponse({"error": type(error).__name__}, 409)


@app.get("/", response_class=HTMLResponse)
def page():
    return PAGE


@app.post("/chats/{chat}")
async def say(
    chat: str, tenant: Customer, text: Annotated[str, Body()], id: Annotated[str, Body()]
):
    session = app.state.runtime.session(f"{tenant}/{chat}", context={"tenant": tenant})
    await session.send(text, id=id)  # so that a refusal is a status, not a broken stream

    async def lines():
        try:
            async with session.stream(text, id) as events:
                async for event in events:
                    if isinstance(event, wakeline.TextDelta):
                        yield {"text": event.text}
                    elif isinstance(event, wakeline.DraftVoided):
                        yield {"void": True}
            if events.result.pending:
                yield {"text": " (A colleague has to approve this.)"}
        except wakeline.RunFailed:
            yield {"text": " (Something went wrong. Please try again.)"}

    body = (json.dumps(line) + "\n" async for line in lines())
    return StreamingResponse(body, media_type="application/x-ndjson")


@app.get("/refunds")
async def refunds(tenant: Staff):
    pending = await app.state.runtime.pending(where={"tenant": tenant})
    return [{"session": item.session, "id": item.id, "refund": item.arguments} for item in pending]


@app.post("/refunds/approve")
async def approve(tenant: Staff, session: Annotated[str, Body()], id: Annotated[str, Body()]):
    # Naming the context makes another tenant's session a SessionMismatch.
    chat = app.state.runtime.session(session, context={"tenant": tenant})
    await chat.approve(id, by=f"staff of {tenant}")
    return {"answer": (await chat.wait()).text}
