"""What the parts of the page share: text that stays text, and links to a node's row."""

from __future__ import annotations

import html
from urllib.parse import quote

from ..base.text import printable


def escaped(text: str) -> str:
    return html.escape(printable(text))


def anchor(host: str) -> str:
    return "node-" + quote(host, safe="", errors="backslashreplace")


def link(host: str, words: str = "") -> str:
    return f'<a href="#{anchor(host)}">{escaped(words or host)}</a>'
