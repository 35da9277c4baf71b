"""The real apt and dnf log in to a mirror on loopback with the files that rdmakit writes."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote, unquote

import pytest
from support import scratch_nodes
from support.captures import write
from support.inventory import settings

from rdmakit.base.errors import InputError
from rdmakit.facts.tree import Tree
from rdmakit.packages.apt import Apt
from rdmakit.packages.choose import manager_for
from rdmakit.packages.manager import Mirror
from rdmakit.plans import mirror_login
from rdmakit.plans.settings import without_login


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.logins.add(base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode())
        self.server.paths.add(unquote(self.path))
        self.send_error(404)


@pytest.fixture
def mirror():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins, server.paths = set(), set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(params=[scratch_nodes.apt_node, scratch_nodes.dnf_node], ids=["apt", "dnf"])
def manager(request, tmp_path, monkeypatch):
    scratch_nodes.need("apt-get")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tree = request.param(tmp_path, tmp_path, monkeypatch)
    for name in ("etc/apt/sources.list", "etc/yum.repos.d/base.repo"):
        (tmp_path / name).unlink(missing_ok=True)
    return manager_for(tree)


@pytest.mark.parametrize(
    ("user", "password", "path"),
    [
        ("me", "plain", ""),
        ("me@example.org", "a:/#%41\"'é", "/doca"),
        ("token", "", "/doca/3.2+lts/~next,last/"),
        ("machine", "login", "/our%20mirror%2B/"),
    ],
)
def test_the_mirror_gets_the_login_and_the_path_that_the_url_holds(manager, mirror, tmp_path, user, password, path):
    url = f"http://{quote(user, safe='')}:{quote(password, safe='')}@127.0.0.1:{mirror.server_port}{path}"
    write(tmp_path, manager.repository(Mirror(without_login(url), True, "0", False, ("ibacm",), ())).files)
    write(tmp_path, mirror_login.wanted(settings(doca_url=url), manager))
    with suppress(InputError):  # The mirror has no packages.
        manager.refresh()
    assert mirror.logins == {f"{user}:{password}"}
    assert [asked for asked in mirror.paths if not asked.startswith(unquote(path))] == []


@pytest.mark.parametrize(
    ("login", "cause"), [("me:s3cret%20word", "has a blank"), (":s3cret", "no user"), ("me:s3cret%E9", "not UTF-8")]
)
def test_a_login_that_apt_would_garble_is_refused_and_not_shown(tmp_path, login, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        mirror_login.wanted(settings(doca_url=f"https://{login}@mirror.example.org/"), Apt(Tree(str(tmp_path))))
    assert "s3cret" not in str(refusal.value)
