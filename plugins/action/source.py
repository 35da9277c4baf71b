"""Finds a source build on the controller or, if there is none, the tarball and the one host that builds it."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ansible.module_utils.urls import open_url

from ...verify.rdmakit.base.errors import InputError
from ...verify.rdmakit.plans.settings import without_login
from ...verify.rdmakit.plans.source_build import build_name
from ..plugin_utils.action import PLAN, Action


def _open(place: str) -> Any:
    """Before 2.17, ansible-core sends the login of an HTTP URL with its %XX undecoded."""
    url = urlsplit(place)
    if not url.username or not url.scheme.startswith("http"):
        return open_url(place, timeout=60)
    user, password = unquote(url.username), unquote(url.password or "")
    return open_url(without_login(place), timeout=60, url_username=user, url_password=password)


class ActionModule(Action):
    _requires_connection = False

    def _verified(self, path: Path) -> Path:
        found, wanted = hashlib.sha256(path.read_bytes()).hexdigest(), self.values["source_sha256"]
        if found != wanted:
            place = without_login(self.values["source_tarball"])
            raise InputError(f"{place} has the SHA-256 {found}, but rdmakit_source_sha256 is {wanted}.")
        return path

    def _tarball(self, cache: Path) -> Path:
        place, kept = self.values["source_tarball"], cache / f"{self.values['source_sha256']}.tar"
        if "://" not in place:
            return self._verified(Path(place))
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                draft = Path(folder) / "draft"
                with _open(place) as response, draft.open("wb") as file:
                    shutil.copyfileobj(response, file)
                os.replace(self._verified(draft), kept)
        return self._verified(kept)

    def _build_of(self, host: str) -> str:
        """Return the name of the build that a host needs, if it needs one."""
        theirs = self.task_vars["hostvars"][host]
        checksum = theirs.get("__rdmakit_values", {}).get("source_sha256")
        if not checksum:  # It has another stack, or skips this role.
            return ""
        plan = theirs["ansible_facts"][PLAN]["source"]
        return build_name(checksum, str(plan["system"]), str(plan["machine"])) if plan["build"] else ""

    def act(self) -> dict[str, Any]:
        me, cache = self.task_vars["inventory_hostname"], Path(self.values["source_cache"])
        if self.values["stack"] != "source":
            raise InputError("The node asks for a source build, but rdmakit_stack is not source.")
        path = cache / self._build_of(me)
        builder = next(host for host in self.task_vars["ansible_play_batch"] if self._build_of(host) == path.name)
        result = {"changed": False, "path": str(path), "builder": builder}
        if path.exists() or builder != me:
            return result
        try:
            cache.mkdir(parents=True, exist_ok=True)
            return {**result, "tarball": str(self._tarball(cache))}
        except OSError as error:
            raise InputError(
                without_login(f"cannot get {self.values['source_tarball']} into {cache}: {error}")
            ) from None
