"""Prints the reports on cost and the cache: as tables and sentences, or as CSV."""

import csv
import io
from collections.abc import Sequence
from decimal import Decimal

from wakeline.cli import terminal
from wakeline.reports import CostReport, CostRow, Explanation, MissReport, RentReport, Spend
from wakeline_journal.records import Money, Usage

_SMALLEST = Decimal("0.0001")
_FORMULA_STARTS = "=", "+", "-", "@"
_DIFF_STYLES = {"+": "green", "-": "red"}


def print_cost(report: CostReport) -> None:
    rows = [placed for top in report.rows for placed in top.walk()]
    if rows:
        has_tree, has_forks = any(depth for depth, _ in rows), any(r.inherited for _, r in rows)
        table = [_cost_cells(depth, row) for depth, row in rows]
        table.append({"NAME": "total", **_spend_cells(report.total)})
        names = ["RUN"] if report.by == "run" else []
        names += ["CALLS", "INPUT", "CACHED", "OUTPUT", "COST"]
        if has_tree:
            names.append("WITH SUBAGENTS")
        if has_forks:
            names.append("INHERITED")
        title = "SESSION" if report.by == "run" else report.by.upper()
        cells = [[row.get(name, "") for name in ("NAME", *names, "NOTE")] for row in table]
        _print_figures([title, *names, ""], cells)
    else:
        terminal.out("No model was called.")
    for note in _cost_notes(report, any(row.inherited for _, row in rows)):
        terminal.out((note, "dim"))


def print_rent(report: RentReport) -> None:
    if not report.surfaces:
        return
    terminal.out(
        f"\nThe rent of {terminal.count(report.requests, 'request')}, in estimated tokens:"
    )
    cells = [
        [
            terminal.name(each.surface),
            *(f"{n:,}" for n in (each.est_tokens, each.requests, each.total_tokens)),
            f"{each.share:.1%}",
            "" if each.calls is None else f"{each.calls:,}",
            "",
        ]
        for each in report.surfaces
    ]
    _print_figures(["SURFACE", "EACH", "REQUESTS", "IN ALL", "OF INPUT", "CALLS", ""], cells)
    if report.unused:
        names = ", ".join(map(terminal.name, report.unused))
        terminal.out(("Paid for on every request and never called: ", "yellow"), names)


def print_misses(report: MissReport) -> None:
    for miss in report.misses:
        print_explanation(miss)
    if report.totals:
        cells = [
            [
                each.cause.replace("_", " "),
                f"{each.misses:,}",
                f"{each.tokens:,}",
                _amounts(each.costs),
                f"{each.unpriced:,} unpriced" if each.unpriced else "",
            ]
            for each in report.totals
        ]
        terminal.out()
        _print_figures(["CAUSE", "MISSES", "TOKENS", "COST", ""], cells)
    terminal.out(_miss_summary(report))


def print_explanation(told: Explanation) -> None:
    terminal.out((terminal.name(told.text), "bold"))
    for change in told.changes:
        if not told.text.endswith(change.text):
            terminal.out("  also, ", terminal.name(change.text))
        for line in change.diff.split("\n") if change.diff else ():
            terminal.out("    ", (line, _DIFF_STYLES.get(line[0], "dim")))


def cost_csv(report: CostReport) -> bytes:
    """Each currency has its own columns. An unknown figure is an empty cell."""
    rows = [placed for top in report.rows for placed in _with_parents(top, None)]
    spends = [spend for _, row in rows for spend in (row.total, row.inherited) if spend]
    currencies = sorted({cost.currency for spend in spends for cost in spend.costs})
    is_tree = report.by in ("session", "run")
    heading = ["session", "run", "agent", "parent"] if is_tree else [report.by]
    heading += ["attempts", *Usage.__struct_fields__, "hit_rate", "unpriced", "uncounted"]
    heading += [f"{s}_{code}" for s in ("cost", "total", "inherited") for code in currencies]
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(heading)
    for parent, row in rows:
        names = [_as_text(row.name), row.run, _as_text(row.agent), _as_text(parent)]
        writer.writerow([*(names if is_tree else names[:1]), *_csv_figures(row, currencies)])
    return text.getvalue().encode()


def _with_parents(row: CostRow, parent: str | None) -> list[tuple[str | None, CostRow]]:
    below = [placed for child in row.children for placed in _with_parents(child, row.name)]
    return [(parent, row), *below]


def _csv_figures(row: CostRow, currencies: Sequence[str]) -> list[object]:
    own = row.own
    counts = [getattr(own.usage, name, None) for name in Usage.__struct_fields__]
    amounts = [
        next((cost.amount for cost in spend.costs if cost.currency == code), None)
        if spend
        else None
        for spend in (own, row.total, row.inherited)
        for code in currencies
    ]
    return [own.attempts, *counts, own.hit_rate, own.unpriced, own.uncounted, *amounts]


def _as_text(name: str | None) -> str:
    """Escape a name for CSV, since a spreadsheet would run a cell that starts like a formula."""
    shown = terminal.name(name or "")
    return f"'{shown}" if shown.lstrip().startswith(_FORMULA_STARTS) else shown


def _cost_cells(depth: int, row: CostRow) -> dict[str, str]:
    return {
        "NAME": terminal.branch(depth) + terminal.name(row.name),
        "RUN": str(row.run or "none"),
        **_spend_cells(row.own),
        "WITH SUBAGENTS": _cost(row.total) if row.children else "",
        "INHERITED": _cost(row.inherited) if row.inherited else "",
    }


def _spend_cells(spend: Spend) -> dict[str, str]:
    usage, absent = spend.usage, "unknown" if spend.attempts else "-"
    gaps = {"unpriced": spend.unpriced, "uncounted": spend.uncounted}
    return {
        "CALLS": f"{spend.attempts:,}",
        "INPUT": f"{usage.input:,}" if usage else absent,
        "CACHED": "-" if spend.hit_rate is None else f"{spend.hit_rate:.1%}",
        "OUTPUT": f"{usage.output:,}" if usage else absent,
        "COST": _cost(spend),
        "NOTE": ", ".join(f"{number:,} {gap}" for gap, number in gaps.items() if number),
    }


def _cost(spend: Spend) -> str:
    if not spend.attempts:
        return "-"
    amounts = _amounts(spend.costs)
    return f"at least {amounts}" if spend.costs and spend.unpriced else amounts


def _amounts(costs: Sequence[Money]) -> str:
    figures = [f"<{_SMALLEST}" if 0 < c.amount < _SMALLEST else f"{c.amount:,.4f}" for c in costs]
    named = [f"{figure} {cost.currency}" for figure, cost in zip(figures, costs, strict=True)]
    return " and ".join(named) or "unknown"


def _cost_notes(report: CostReport, has_forks: bool) -> list[str]:
    total, ends = report.total, {"from": report.since, "up to": report.until}
    span = " ".join(f"{word} {time}" for word, time in ends.items() if time)
    notes = {
        f"Calls that began {span}.": span,
        f"Dates are in {report.zone}.": span or report.by == "day",
        "What a fork inherited was billed to its parent, and is in no total.": has_forks,
        "Unpriced calls are not in the cost. For those to come, give the runtime a price file.": (
            total.unpriced > total.uncounted
        ),
        "Uncounted calls reported no usage, or have not ended.": total.uncounted,
    }
    return [note for note, applies in notes.items() if applies]


def _miss_summary(report: MissReport) -> str:
    spend, missed = report.spend, sum(each.misses for each in report.totals)
    told = f"The tracer saw {missed:,} of {terminal.count(spend.attempts, 'request')} miss."
    if spend.hit_rate is not None:
        told += f" {spend.hit_rate:.1%} of the input was read from the cache."
    if spend.uncounted:
        told += f" {spend.uncounted:,} reported no usage, and cannot be judged."
    if report.unjudged:
        told += (
            f" {report.unjudged:,} cannot be judged: no cache is known,"
            " or the request before had no count."
        )
    if report.untraced:
        told += f" It has yet to judge {report.untraced:,}."
    return told


def _print_figures(heading: list[str], rows: list[list[str]]) -> None:
    """Print a table in which each row has a name, right-aligned figures, and a note."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    heading, *rows = [
        [name, *map(str.rjust, figures, widths[1:]), note]
        for name, *figures, note in (heading, *rows)
    ]
    terminal.out_table(heading, rows)
