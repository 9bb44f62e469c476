"""Helpers for the tests of the web page."""

import json

PHONE = {"width": 360, "height": 700}


def open_view(page, service, path):
    """Open `#/path` in a tab that has the token, without loading the first view and its preview."""
    token = json.dumps(service.address["token"])
    page.add_init_script(f"sessionStorage.token ??= {token}")
    page.goto(f"{service.address['url']}/#/{path}")


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def drop_paths(page, selector, *paths):
    """Drop files or directories as the operating system does."""
    target = page.locator(selector)
    target.scroll_into_view_if_needed()
    box, session = target.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data})


def count_jobs(service, kind):
    return service.get("/api/runs", params={"kind": kind}).json()["total"]


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
