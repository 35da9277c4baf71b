"""Prints a host's results, keeps them if asked, and fails the host if it is not ready."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible.utils.color import ANSIBLE_COLOR
from ansible.utils.display import Display

from ...verify.rdmakit import files
from ...verify.rdmakit.cluster.verdict import reasons_against
from ...verify.rdmakit.errors import InputError
from ...verify.rdmakit.findings import Finding, Result
from ...verify.rdmakit.report.document import as_document, from_document
from ...verify.rdmakit.report.text import as_text, printable
from ..plugin_utils.action import Action


class ActionModule(Action):
    _requires_connection = False

    def _registered(self, host: str, kind: str) -> dict[str, Any]:
        return dict(self.task_vars["hostvars"][host].get(f"__rdmakit_{kind}", {}))

    def _result(self, host: str, kind: str) -> Result | None:
        document = self._registered(host, kind).get(kind)
        return from_document(document) if document else None

    def _keep(self, host: str, documents: dict[str, Any]) -> None:
        folder = Path(self.values["results_dir"])
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for kind, document in documents.items():
                path = folder / f"{quote(host, safe='')}.{kind}.json"
                if document:
                    files.write(str(path), json.dumps(document, indent=1) + "\n")
                else:
                    path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to rdmakit_results_dir {folder}: {error.strerror}") from error

    def _forget(self) -> None:
        """Make hosts unknown until they answer. An earlier run's result must not pass for this one's."""
        alive, batch = set(self.task_vars["ansible_play_hosts"]), self.task_vars["ansible_play_batch"]
        everyone = self.task_vars["ansible_play_hosts_all"]
        lost = [host for host in everyone if host not in alive and not self._registered(host, "check")]
        silent = Finding("unknown", "nodes", "it was unreachable, or could not be checked", check="mesh.result")
        for host in map(str, (*batch, *lost)):
            self._keep(host, {"check": as_document(Result("check", host, "full", "live", (silent,))), "mesh": None})

    def act(self) -> dict[str, Any]:
        if self._task.args.get("forget"):
            self._forget()
            return {"changed": False}
        host = self.task_vars["inventory_hostname"]
        check, mesh = self._result(host, "check"), self._result(host, "mesh")
        Display().display("\n".join(as_text(result, ANSIBLE_COLOR) for result in (check, mesh) if result))
        if self.values["results_dir"]:
            left = {kind: self._registered(host, kind).get(kind) for kind in ("check", "mesh")}
            self._keep(host, {kind: document for kind, document in left.items() if document})
        involved = {host, *(name for finding in (mesh.findings if mesh else ()) for name in finding.hosts)}
        meshes = (
            {name: self._result(name, "mesh") for name in involved}
            if "ticket" in self._registered(host, "check")
            else {}
        )
        errors = [found["msg"] for kind in ("check", "mesh") if (found := self._registered(host, kind)).get("failed")]
        reasons = errors or reasons_against(host, check, meshes)
        if reasons:
            return {"failed": True, "msg": printable(f"{host} is not ready: {' '.join(reasons)}")}
        return {"changed": False, "msg": f"{host} is ready"}
