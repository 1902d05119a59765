"""The page, in Chromium."""

import contextlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio
from playwright.sync_api import expect

import wakeline
from tests.rig import of_kind
from tests.runtime.inspector import scenes
from tests.runtime.inspector.browser import open_ui
from tests.runtime.inspector.scenes import markup
from tests.runtime.server.host import TOKEN, open_hosted
from wakeline.testing import Reply, ScriptedModel, call

HOSTILE = markup("id") + "/?#%"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    async def write():
        await scenes.desk(db, **{f"ticket-{n}": f"Where is order {n}?" for n in range(50)})
        await scenes.desk(db, approve="refund 1", deny="refund 2", keys="refund 3", late="refund 4")
        await scenes.desk(db, answer="ask Which size?", failed="fail")
        await scenes.interrupted(db, "resolve")
        for scene in scenes.book, scenes.long, scenes.delegated, scenes.damaged, scenes.hostile:
            await scene(db)

    db = tmp_path_factory.mktemp("inspector") / "journal.db"
    trio.run(write)
    return db


@pytest.fixture(scope="module")
def ui(db):
    with open_ui(db) as ui:
        yield ui


def on_journal(db, work):
    async def main():
        async with wakeline.open_runtime(journal=db) as runtime:
            return await work(runtime)

    return trio.run(main)


def records(db, session, *kinds):
    found = on_journal(db, lambda runtime: runtime.session(session).records())
    return of_kind(found, *kinds) if kinds else found


def decision(db, session):
    [mail] = on_journal(db, lambda runtime: runtime.journal.inbox(session))
    return mail.record.decision, mail.record.text, mail.record.by


def row(page, seq):
    return page.locator(f".row[data-seq='{seq}']")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def tab_to(page, locator):
    expect(locator).to_be_attached()
    for _ in range(40):
        page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            return expect(locator).to_have_css("outline-style", "solid")
    pytest.fail(f"Tab does not reach {locator}")


def unfold(page):
    page.evaluate("""async () => {
        for (let round = 0; round < 3; round++) {
            for (const each of document.querySelectorAll("details")) each.open = true;
            for (const each of document.querySelectorAll("button.plain:not([hidden])"))
                if (/^Show (\\d|more|earlier)/.test(each.textContent)) each.click();
            await new Promise((resolve) => setTimeout(resolve));
        }
    }""")


def shows_as_text(page, where, *fields):
    for field in fields:
        expect(page.locator(where)).to_contain_text(markup(field))
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("window.pwned") is None


def test_markup_in_any_field_stays_text(visit, ui, db):
    page = visit(ui.at(search="onerror"))
    shows_as_text(page, ".results", "id", "agent", "message", "subagent", "task")

    page.get_by_role("link", name=HOSTILE).click()
    shows_as_text(page, "#trail", "id")
    shows_as_text(page, ".heading", "message", "agent", "label", "context")
    shows_as_text(page, ".decisions", "key", "argument")
    shows_as_text(page, "#panel-cost", "model")
    page.get_by_label("All records").check()
    expect(page.locator("[data-kind=shape]").first).to_be_attached()
    unfold(page)
    said = "message", "source", "reply", "reasoning", "tool", "raw arguments", "summary"
    given = "result", "whole", "exception", "picture", "document", "subagent's answer", "payload"
    noted = "failure", "model", "reason", "by", "subagent", "note", "subscriber", "agent"
    shows_as_text(page, ".rows", *said, *given, *noted)
    expect(page.get_by_alt_text(markup("picture"))).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as download:
        page.get_by_role("button", name=markup("document")).click()
    assert Path(download.value.path()).read_bytes() == scenes.PDF

    page.get_by_role("tab", name="Subagents").click()
    shows_as_text(page, "#panel-subagents", "agent", "subagent", "task")

    row(page, records(db, HOSTILE, "model_returned")[1].seq).locator("a.request").click()
    expect(page.get_by_text("What the model saw")).to_be_visible()
    unfold(page)
    shows_as_text(page, "#panel-request", "instructions", "description", "reply", "result", "model")

    page.goto(ui.at(session=markup("nobody")))
    expect(page.locator("#trouble")).to_contain_text("<img src=x onerror=pwned=1>&amp;nobody")


def test_the_list_is_searched_filtered_and_paged(visit, ui):
    page = visit(ui.link)
    ids = page.locator(".results b")
    expect(ids).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(ids.last).to_have_text("ticket-0")

    page.keyboard.press("/")
    page.keyboard.type("ORDER 4")
    expect(ids).to_have_text([f"ticket-{n}" for n in (*range(49, 39, -1), 4)])
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No session matches.")).to_be_visible()
    page.get_by_label("Search sessions").clear()
    expect(ids).to_have_text(["failed"])
    page.reload()
    expect(ids).to_have_text(["failed"])


def test_the_token_leaves_the_address_and_reaches_only_other_tabs(visit, ui):
    page = visit(f"{ui.origin}/#session=book&token=wrong")
    expect(page.get_by_text("That token was refused.")).to_be_visible()
    page.get_by_label("Token").fill(ui.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Read the book.")).to_be_visible()

    assert page.url == f"{ui.origin}/#session=book"
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    expect(visit(page.url).get_by_role("heading", name="Read the book.")).to_be_visible()


def test_the_timeline_marks_what_the_model_no_longer_sees(visit, ui, db):
    cuts, [hidden] = records(db, "book", "summarized"), records(db, "book", "hidden")
    results = records(db, "book", "tool_returned")
    page = visit(ui.at(session="book", at=results[0].seq))
    first = row(page, results[0].seq)

    expect(first).to_be_focused()
    expect(first).to_contain_text(f"left the context at {cuts[0].seq}")
    expect(row(page, hidden.item)).to_contain_text(f"hidden at {hidden.seq}")
    expect(row(page, results[-2].seq)).not_to_contain_text("left the context")
    expect(row(page, 2)).not_to_contain_text("left the context")

    expect(first).not_to_contain_text("The foot of page 1.")
    first.get_by_role("button", name="more characters").click()
    expect(first).to_contain_text("The foot of page 1.")
    first.get_by_role("button", name="Raw").click()
    expect(first).to_contain_text('"kind": "tool_returned"')


def test_a_click_on_a_miss_says_why_and_what_the_model_saw(visit, ui, db):
    shapes, rents = records(db, "book", "shape"), records(db, "book", "rent")
    page = visit(ui.at(session="book"))
    expect(page.locator(".figures")).to_contain_text(f"${sum(r.cost.amount for r in rents):.4f}")
    expect(page.get_by_role("table", name="Rent")).to_contain_text("system:base")
    expect(page.locator("#panel-cost")).to_contain_text("never called: recall")
    marks = page.locator(".plot .misses")
    assert marks.get_attribute("d").count("M") == sum(bool(shape.miss) for shape in shapes)
    lines = page.locator(".plot .compactions").get_attribute("d").count("M")
    assert lines == len(records(db, "book", "summarized"))

    box = marks.bounding_box()
    page.mouse.click(box["x"] + box["width"] - 4, box["y"] + box["height"])

    panel = page.locator("#panel-request")
    expect(panel).to_contain_text(f"Request {shapes[-1].attempt} paid again")
    expect(panel.locator(".verdict .diff .added")).to_have_text("+Hurry.")
    expect(panel).to_contain_text(f"What changed since request {shapes[-2].attempt}")
    expect(panel.locator("summary").last).to_contain_text("Once more.")
    expect(page.locator(".row.chosen")).to_contain_text("The end.")
    assert page.url.endswith(f"#session=book&request={shapes[-1].attempt}")
    with page.expect_download() as download:
        press(page, "Save the body")
    assert b"Hurry." in Path(download.value.path()).read_bytes()


def test_a_long_session_opens_at_its_tail_and_holds_a_bounded_stretch(visit, ui, db):
    head = records(db, "long")[-1].seq
    page = visit(ui.at(session="long"))
    expect(row(page, head)).to_be_in_viewport()

    for pages in range(2, 7):
        before = page.evaluate("""() => {
            document.querySelector(".scroller").scrollTop = 0;
            const first = document.querySelector(".row");
            return [first.dataset.seq, first.getBoundingClientRect().top];
        }""")
        first = head - 250 * pages + 1
        last = min(head, first + 999)
        expect(page.locator(".range")).to_have_text(f"{first:,}–{last:,} of {head:,}")  # noqa: RUF001
        assert row(page, before[0]).bounding_box()["y"] == pytest.approx(before[1], abs=1.5)
    assert page.locator(".row").count() < 400

    page.get_by_label("Go to record").fill("5")
    page.keyboard.press("Enter")
    expect(row(page, 5)).to_contain_text("model_called")
    page.get_by_label("Follow").check()
    expect(row(page, head)).to_be_in_viewport()


def test_requests_share_bars_until_the_chart_is_zoomed(visit, ui):
    page = visit(ui.at(session="long"))
    readout = page.locator(".readout")
    expect(readout).to_contain_text("2 requests to a bar")
    box = page.get_by_role("slider").bounding_box()

    page.mouse.move(box["x"] + 200, box["y"] + 40)
    expect(readout).to_have_text(re.compile(r"Requests \d+ to \d+: up to"))
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 40)
    page.mouse.up()
    page.mouse.move(box["x"] + 310, box["y"] + 40)
    expect(readout).to_have_text(re.compile(r"Request \d+.*fresh"))
    press(page, "Show all")
    expect(readout).to_contain_text("2 requests to a bar")


def test_the_records_around_a_damaged_one_still_show(visit, ui):
    page = visit(ui.at(session="damaged"))

    expect(row(page, 6)).to_contain_text("damaged at record 6")
    expect(page.locator(".rows")).to_contain_text(re.compile("look around.*around: seen"))


@pytest.mark.parametrize(
    ("session", "field", "button", "decided"),
    [
        ("approve", None, "Approve", "approved"),
        ("deny", "Reason, if you deny", "Deny", "denied"),
        ("answer", "Your answer", "Answer", "answered"),
        ("resolve", "Its result, if it was applied", "Applied", "applied"),
    ],
)
def test_a_button_delivers_its_decision(visit, ui, db, session, field, button, decided):
    page, head = visit(ui.at(session=session)), records(db, session)[-1].seq
    if field:
        page.get_by_label(field).fill("Two\nlines")
    page.get_by_label("Decide as").fill("operator")

    press(page, button)

    expect(page.locator(".mail")).to_contain_text(f"{decided}No process is running this session")
    expect(page.locator(".decision")).to_have_count(0)
    assert decision(db, session) == (decided, field and "Two\nlines", "operator")
    assert records(db, session)[-1].seq == head


def test_a_decision_that_comes_too_late_says_so(visit, ui, db):
    page, [asked] = visit(ui.at(session="late")), records(db, "late", "decision_requested")
    expect(page.locator(".decision")).to_be_visible()

    def deny_first(route):
        on_journal(db, lambda runtime: runtime.session("late").deny(asked.seq))
        route.continue_()

    page.route("**/approve", deny_first)
    press(page, "Approve")

    expect(page.get_by_text("already been decided otherwise")).to_be_visible()
    expect(page.locator(".mail")).to_contain_text("denied")
    expect(page.get_by_text("already been decided otherwise")).to_be_visible()


def test_arguments_are_shown_exactly_and_decided_at_the_top_of_the_tree(visit, ui):
    page = visit(ui.at(session="delegated", tab="subagents"))
    spelled = r'"invoice\u202efdp.exe\u200b\u00a0\r\u001b\u{e0041}"'
    expect(page.locator(".decision dd")).to_have_text([spelled, str(scenes.ACCOUNT)])

    page.locator(".family > ul > li > ul > li > ul > li").get_by_text("teller").click()

    expect(page.get_by_role("heading", name="From the clerk.")).to_be_visible()
    expect(page.get_by_text("its top session")).to_have_attribute("href", "#session=delegated")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_a_fork_is_made_and_opened(visit, ui, db):
    result = records(db, "book", "tool_returned")[2]
    page = visit(ui.at(session="book", at=result.seq))
    press(page, f"Fork at record {result.seq}")
    page.get_by_label("Session id").fill("long")
    press(page, "Fork")
    expect(page.get_by_role("dialog")).to_contain_text("already has a session 'long'")

    page.get_by_label("Session id").fill("a branch")
    page.keyboard.press("Enter")

    expect(page.locator("[data-kind=forked]")).to_contain_text("a copy from book")
    assert [each.seq for each in records(db, "a branch", "forked")] == [result.seq + 1]


def test_the_keyboard_alone_finds_a_session_and_approves(visit, ui, db):
    page = visit(ui.link)
    tab_to(page, page.get_by_label("Search sessions"))
    page.keyboard.type("keys")
    expect(page.locator(".results b")).to_have_text(["keys"])
    tab_to(page, page.locator(".results a"))
    page.keyboard.press("Enter")

    tab_to(page, page.get_by_role("button", name="Approve"))
    page.keyboard.press("Enter")

    expect(page.locator(".mail")).to_contain_text("approved")
    assert decision(db, "keys") == ("approved", None, "inspector")


def test_a_request_with_no_count_is_not_said_to_be_no_miss(visit, tmp_path):
    talk = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    on_journal(db := tmp_path / "talk.db", lambda runtime: runtime.import_messages(talk, id="t"))
    [called] = records(db, "t", "model_called")
    with open_ui(db) as ui:
        page = visit(ui.at(session="t", request=called.seq))
        expect(page.locator(".verdict h3")).to_have_text("Unknown")


def test_the_keyboard_alone_works_the_chart_the_timeline_and_the_tabs(visit, ui, db):
    missed = next(shape.attempt for shape in records(db, "book", "shape") if shape.miss)
    page = visit(ui.at(session="book"))
    expect(page.locator(".readout")).to_contain_text("compaction")

    def type_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    tab_to(page, page.get_by_role("slider"))
    type_keys("Home", "m", "+", "Enter")
    expect(page.locator(".verdict")).to_contain_text(f"Request {missed} paid again")

    tab_to(page, page.locator(".row.chosen"))
    type_keys("Home")
    expect(row(page, 1)).to_be_focused()
    type_keys("ArrowDown", "j", "j", "Enter")
    expect(page.locator("#panel-request h2")).to_have_text("Request 5")
    tab_to(page, fork := row(page, 6).get_by_role("button", name="Fork"))
    type_keys("Enter", "Escape")
    expect(fork).to_be_focused()

    type_keys("Tab")
    expect(page.get_by_role("tab", name="Request")).to_be_focused()
    type_keys("ArrowRight")
    expect(page.get_by_role("table", name="Cost by model")).to_be_visible()


def test_it_follows_the_systems_theme_or_a_choice_and_fits_a_narrow_window(visit, ui):
    page = visit(ui.at(session=HOSTILE))
    expect(page.locator(".decision").first).to_be_visible()

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour))) < 64

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_label("Theme").select_option("light")
    assert not is_dark()

    page.set_viewport_size({"width": 360, "height": 740})
    for part in "html", "main", ".scroller", ".decisions":
        assert page.locator(part).evaluate("part => part.scrollWidth <= part.clientWidth"), part


@contextlib.contextmanager
def hosted_in_a_thread(folder, agent):
    """The app of `wakeline serve`, and a way to call on its loop."""
    ready, found = threading.Event(), []

    async def host():
        async with open_hosted(folder, agent) as hosted:
            found.extend([hosted, trio.lowlevel.current_trio_token(), stop := trio.Event()])
            ready.set()
            await stop.wait()

    with ThreadPoolExecutor(1) as thread:
        hosting = thread.submit(trio.run, host)
        assert ready.wait(60), hosting.result()
        hosted, loop, stop = found
        try:
            yield hosted, lambda *call: trio.from_thread.run(*call, trio_token=loop)
        finally:
            loop.run_sync_soon(stop.set)


def test_a_served_session_is_shown_as_it_happens(visit, tmp_path):
    finish = threading.Event()

    @wakeline.tool(approval=True)
    def dig(context: wakeline.ToolContext) -> str:
        """Dig."""
        while not finish.wait(0.05):
            context.progress(markup("progress"))
        return "gold"

    script = ["Ready.", call("dig"), Reply("<b>Drafting an answer, word by word.", pace=3600)]
    agent = wakeline.Agent("digger", model=ScriptedModel(script), tools=[dig])
    with hosted_in_a_thread(tmp_path, agent) as (hosted, on_loop), contextlib.ExitStack() as stack:
        stack.callback(finish.set)
        session = hosted.runtime.session("live")
        on_loop(session.run, "Hello.")
        page = visit(f"{hosted.url}/#session=live&token={TOKEN}")
        expect(page.locator(".readout")).to_contain_text("1 request,")

        on_loop(session.send, "Dig.")
        press(page, "Approve")
        shows_as_text(page, ".activity", "progress")
        expect(page.locator(".heading .status")).to_have_text("running")
        finish.set()
        expect(page.locator(".rows")).to_contain_text("gold")
        expect(page.locator(".activity")).to_contain_text("<b>")

        on_loop(session.cancel)
        expect(page.locator(".activity")).to_be_empty()
        expect(page.locator(".heading .status")).to_have_text("cancelled")
        expect(page.locator(".readout")).to_contain_text("3 requests,")


def test_another_processs_records_arrive_without_moving_a_reader(visit, ui, db):
    trio.run(lambda: scenes.desk(db, growing="hello"))
    page = visit(ui.at(session="growing"))
    expect(page.locator(".rows")).to_contain_text("You said: hello")

    for n in range(8):
        trio.run(lambda n=n: scenes.desk(db, growing=f"message {n}"))
    expect(page.locator(".rows").get_by_text("You said: message 7")).to_be_in_viewport()

    page.locator(".scroller").evaluate("scroller => scroller.scrollTop = 0")
    expect(page.get_by_label("Follow")).not_to_be_checked()
    trio.run(lambda: scenes.desk(db, growing="the last"))
    expect(page.locator(".rows")).to_contain_text("You said: the last")
    expect(row(page, 1)).to_be_in_viewport()

    on_journal(db, lambda runtime: runtime.delete("growing"))
    expect(page.locator("#trouble")).to_contain_text("there is no session 'growing'")
