"""The real apt logs in to a mirror on loopback with the files that rdmakit writes."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest
from support import scratch_nodes
from support.captures import write
from support.inventory import settings

from rdmakit.base.errors import InputError
from rdmakit.packages.choose import manager_for
from rdmakit.packages.manager import Mirror
from rdmakit.plans import mirror_login
from rdmakit.plans.settings import without_login


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.logins.add(base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode())
        self.send_error(404)


@pytest.fixture
def mirror():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins = set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def apt(tmp_path, monkeypatch):
    scratch_nodes.need("apt-get")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tree = scratch_nodes.apt_node(tmp_path, tmp_path, monkeypatch)
    (tmp_path / "etc/apt/sources.list").write_text("")
    return manager_for(tree)


@pytest.mark.parametrize(
    ("user", "password", "path"),
    [
        ("me", "plain", ""),
        ("me@example.org", "a:/#%41\"'é", "/doca"),
        ("token", "", "/doca/3.2+lts/~next/"),
        ("machine", "login", "/doca%2Bextra/"),
        ("me", "plain", "/our%20mirror/"),
    ],
)
def test_apt_sends_the_login_that_the_url_holds(apt, mirror, tmp_path, user, password, path):
    url = f"http://{quote(user, safe='')}:{quote(password, safe='')}@127.0.0.1:{mirror.server_port}{path}"
    write(tmp_path, apt.repository(Mirror(without_login(url), True, "0", False, ("ibacm",), ())).files)
    write(tmp_path, mirror_login.wanted(settings(doca_url=url), apt))
    with suppress(InputError):  # The mirror has no packages.
        apt.refresh()
    assert mirror.logins == {f"{user}:{password}"}


def test_a_password_that_apt_cannot_read_is_refused_and_not_shown(apt):
    with pytest.raises(InputError, match="has a blank") as refusal:
        mirror_login.wanted(settings(doca_url="https://me:s3cret%20word@mirror.example.org/"), apt)
    assert "s3cret" not in str(refusal.value)
