"""Keeps the user and password of rdmakit_doca_url in files that only root can read."""

from __future__ import annotations

from urllib.parse import unquote, urlsplit

from ..base.errors import InputError
from ..facts.tree import Tree
from ..packages.manager import Manager
from . import ownership
from .settings import Settings, without_login


def wanted(settings: Settings, manager: Manager) -> dict[str, str]:
    """Return the files with their text. It holds the password, so it must not go into a plan."""
    url = urlsplit(settings.doca_url or "")
    if url.username is None:
        return {}
    if not url.username:
        raise InputError("rdmakit_doca_url has an @ with no user before it.")
    try:
        user, password = (unquote(word, errors="strict") for word in (url.username, url.password or ""))
    except UnicodeDecodeError:
        raise InputError("The %XX in the user or password of rdmakit_doca_url are not UTF-8.") from None
    return manager.login_files(without_login(url.geturl()), user, password)


def present(tree: Tree, manager: Manager) -> list[str]:
    return ownership.ours(tree, manager.own_paths.doca_login)


def is_current(tree: Tree, settings: Settings, manager: Manager) -> bool:
    texts = {path: text.strip() for path, text in wanted(settings, manager).items()}
    return texts == {path: tree.text(path) for path in present(tree, manager)}
