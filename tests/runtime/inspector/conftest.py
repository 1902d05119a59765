import pytest


@pytest.fixture
def visit(browser):
    """Opens a link. Every visit must stay on its origin, and break no script and no policy."""
    origins, asked, errors = [], [], []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    def visit(link):
        origins.append(link.partition("#")[0])
        page = context.new_page()
        page.goto(link)
        return page

    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        context.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("console", note)
        yield visit

    assert errors == []
    assert asked
    assert [url for url in asked if not url.startswith(tuple(origins)) or "token=" in url] == []
