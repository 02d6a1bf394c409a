"""What the workbench's pages may do, and the page for a report that cannot be shown."""

import re
from importlib.resources import files
from urllib.parse import quote

from markupsafe import Markup
from starlette.responses import Response

from fitline.errors import FitlineError
from fitline.formatting.text import visible
from fitline.report.page import CONTENT_POLICY

_REPORT_STYLES = " ".join(re.findall(r"'sha256-[^']+'", CONTENT_POLICY))
PAGE_HEADERS = {
    # A report in the page's frame is held to this too, so its style and images are let in.
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_REPORT_STYLES}; "
        "img-src 'self' blob: data:; connect-src 'self'; frame-src blob:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "same-origin",  # With none at all, a browser may send `Origin: null`.
    "Cache-Control": "no-cache",
}

_PAGE = Markup((files("fitline.api") / "workbench" / "problem.html").read_text(encoding="utf-8"))


def problem_page(path: str, query: bytes, error: FitlineError) -> Response:
    home = "../" * (path.count("/") - 1)
    thing = "report" if path.endswith("/report") and path.count("/") == 3 else "plot"
    title, detail = f"This {thing} cannot be shown", visible(error.detail)
    link, action = f"{home}#models", "See the stored models"
    if error.status == 401:
        address = quote(path[1:]) + (f"?{query.decode('latin-1')}" if query else "")
        title, detail = f"Sign in to see this {thing}", "This service needs one of its keys."
        link, action = f"{home}#open={quote(address, safe='')}", "Sign in and open it"
    elif error.status == 404:
        title = f"There is no such {thing}"
    page = _PAGE.format(home=home, title=title, detail=detail, link=link, action=action)
    return Response(page, error.status, PAGE_HEADERS, "text/html")
