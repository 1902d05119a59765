"""Opens a runtime: finds its journal, gathers its secrets, and starts its supervisor."""

import contextlib
import functools
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec, cast
from urllib.parse import urlsplit

import trio

from wakeline import providers
from wakeline.api.agent import Agent
from wakeline.api.journals import Location, open_journal
from wakeline.api.runtime import Runtime
from wakeline.bridge.journals import AsyncioJournal, BlockingJournal, JournalProxy
from wakeline.bridge.portal import Portal
from wakeline.pricing import Catalog, read_price_file
from wakeline.providers.client import SHORTEST_SECRET
from wakeline_actors.callbacks import call_user
from wakeline_actors.model.gate import gates_for
from wakeline_actors.model.protocol import Model
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.services import Services
from wakeline_actors.subscribers.compactor.compactor import Compactor
from wakeline_actors.subscribers.compactor.port import CompactorPort
from wakeline_actors.subscribers.meter.meter import Meter
from wakeline_actors.subscribers.protocol import Subscriber, SubscriberOf
from wakeline_actors.subscribers.subscription import Subscription
from wakeline_actors.subscribers.tracer.tracer import Tracer
from wakeline_actors.supervisor.journal_watcher import JournalWatcher
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_actors.tools.protocol import Toolset
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal
from wakeline_journal.scopes import open_service_nursery

P = ParamSpec("P")
_GRACE_AFTER_CTRL_C = 2.0


@contextlib.asynccontextmanager
async def open_on_trio(
    *agents: Agent[Any],
    journal: Location | Journal | BlockingJournal | None = None,
    subscribers: Iterable[Subscriber] = (),
    deps: Any = None,
    prices: Location | None = None,
    secrets: Iterable[str] = (),
    max_active: int | None = None,
    grace: float = 10.0,
    readonly: bool = False,
    clock: Callable[[], float] = time.time,
) -> AsyncIterator[Runtime]:
    """Open a journal, and run these agents' sessions on it. With none, only read and deliver.

    Args:
        journal: A path or a `postgresql://` URL; else `WAKELINE_JOURNAL`; else a file in the
            user's data folder.
        subscribers: Each sees every record of the sessions that this runtime runs.
        deps: The application's live objects, for tools, hooks and policies.
        prices: A price file, which overrides the price library; else `WAKELINE_PRICES`.
        secrets: Values to mask, beside the providers' keys.
        max_active: The most sessions that run at once, subagents aside. The rest wait their turn.
        grace: Seconds that running tools get to finish when the block is left.
        readonly: Open an existing journal so that nothing can change it.
        clock: The time of day, for records and expiry.
    """
    roots = _by_name("agents", agents)
    family = list(_by_name("agents", [each for agent in agents for each in agent.family]).values())
    models = [model for agent in family for model in agent.models]
    toolsets = _by_name("toolsets", [each for agent in family for each in agent.toolsets])
    if max_active is not None and max_active < 1:
        raise InvalidInput(f"max_active must be above 0, or None; got {max_active}")
    catalog = _catalog(prices) if agents else Catalog()
    subscriptions = _subscriptions(catalog, subscribers)
    closing = [*models, *(each.subscriber for each in subscriptions)]
    async with contextlib.AsyncExitStack() as stack:
        if journal is None or isinstance(journal, str | os.PathLike):
            journal = await stack.enter_async_context(open_journal(journal, readonly=readonly))
        if isinstance(journal, JournalProxy):
            raise InvalidInput(
                "that journal was opened on another kind of loop; open both in the same way"
            )
        stack.push_async_callback(_close, closing)
        known = _secrets(models, [*toolsets.values(), journal], secrets)
        for model in models:
            _check_discreet(model, known)
        for agent in family:
            if agent.limits.cost:
                await _check_priced(agent, catalog, clock())
        listers = {
            name: await stack.enter_async_context(toolset.connect(known))
            for name, toolset in toolsets.items()
        }
        blueprints = {agent.name: agent.blueprint(known, catalog, listers) for agent in family}
        nursery = await stack.enter_async_context(open_service_nursery())
        services = Services(
            journal=journal, secrets=known, deps=deps, clock=clock, gates=gates_for(models)
        )
        supervisor = Supervisor(services, blueprints, subscriptions, nursery, max_active)
        stack.callback(supervisor.close)
        watcher = JournalWatcher(supervisor)
        nursery.start_soon(watcher.run)
        try:
            yield Runtime(roots, supervisor, watcher)
        except KeyboardInterrupt:
            grace = min(grace, _GRACE_AFTER_CTRL_C)
            raise
        finally:
            await supervisor.stop(grace)


def _on_any_loop(
    opening: Callable[P, AbstractAsyncContextManager[Runtime]],
) -> Callable[P, AbstractAsyncContextManager[Runtime]]:
    @contextlib.asynccontextmanager
    @functools.wraps(opening)
    async def open_runtime(*args: P.args, **kwargs: P.kwargs) -> AsyncIterator[Runtime]:
        if trio.lowlevel.in_trio_task():
            async with opening(*args, **kwargs) as runtime:
                yield runtime
            return
        from wakeline.bridge.under_asyncio import AsyncioBridge

        parent = unwrap_journal(kwargs, AsyncioJournal)
        async with (bridge := AsyncioBridge(lambda: opening(*args, **kwargs), parent)) as runtime:
            runtime.dispatch = bridge
            proxy = AsyncioJournal(runtime.journal, bridge.portal, bridge)
            runtime.journal = cast(Journal, proxy)
            yield runtime

    open_runtime.__name__ = open_runtime.__qualname__ = "open_runtime"
    return open_runtime


open_runtime = _on_any_loop(open_on_trio)


def unwrap_journal(options: dict[str, Any], kind: type[JournalProxy]) -> Portal[Any] | None:
    """A runtime on an open journal must share that journal's Trio thread, which this gives."""
    if not isinstance(proxy := options.get("journal"), kind):
        return None
    options["journal"] = proxy.inner
    return proxy.portal


def _subscriptions(catalog: Catalog, subscribers: Iterable[Subscriber]) -> list[Subscription]:
    built_in: list[SubscriberOf[CompactorPort]] = [Meter(catalog), Tracer(catalog), Compactor()]
    everyone = _by_name("subscribers", [*built_in, *subscribers]).values()
    return [Subscription.of(each, built_in=each in built_in) for each in everyone]


def _by_name(what: str, items: Iterable[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for item in items:
        if not isinstance(name := getattr(item, "name", None), str) or not name:
            raise InvalidInput(f"{item!r} cannot be one of the {what}: it has no name")
        if named.setdefault(item.name, item) is not item:
            raise InvalidInput(f"two {what} are named {item.name!r}")
    return named


def _secrets(
    models: Sequence[Model], holders: Iterable[Toolset | Journal], named: Iterable[str]
) -> Secrets:
    variables = *providers.KEY_VARIABLES, "WAKELINE_TOKEN"
    keys = [os.environ.get(variable, "").strip() for variable in variables]
    keys += [key for model in models for key in model.secrets]
    named = [named] if isinstance(named, str) else list(named)
    named += [secret for holder in holders for secret in holder.secrets]
    return Secrets([*(key for key in keys if len(key) >= SHORTEST_SECRET), *named])


def _check_discreet(model: Model, secrets: Secrets) -> None:
    """A target is journalled as it is, since requests are rebuilt from it."""
    target = model.target
    journalled = {
        "extra_body": target.settings.extra_body,
        "base_url": urlsplit(target.endpoint).path,
        "account": target.account,
    }
    for name, value in journalled.items():
        if secrets.clean_json(value) != value:
            raise InvalidInput(
                f"the {name} of {secrets.clean(target.label)} holds a secret, which would be"
                " journalled in clear; take it out, or send it in extra_headers"
            )


def _catalog(prices: Location | None) -> Catalog:
    prices = prices or os.environ.get("WAKELINE_PRICES")
    return Catalog(read_price_file(prices) if prices else None)


async def _check_priced(agent: Agent[Any], catalog: Catalog, now: float) -> None:
    currencies = set()
    for model in [model for each in agent.family for model in each.models]:
        price = catalog.price(await catalog.resolve(model), now)
        if price is None:
            raise InvalidInput(
                f"agent {agent.name!r} has a limit on cost, but {model.target.label} has no price;"
                " give it one in a price file"
            )
        currencies.add(price.currency)
    if len(currencies) > 1:
        raise InvalidInput(
            f"agent {agent.name!r} has a limit on cost, but its models are priced in"
            f" {' and '.join(sorted(currencies))}, which are never added"
        )


async def _close(parts: Sequence[object]) -> None:
    """Models close their idle connections, and subscribers send on what they hold."""
    with trio.move_on_after(5, shield=True):
        for part in parts:
            if close := getattr(part, "aclose", None):
                await (close() if hasattr(part, "complete") else call_user(close))
