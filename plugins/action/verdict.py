"""Judges all hosts together, prints and keeps their results, and returns what speaks against each."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible.utils.color import ANSIBLE_COLOR
from ansible.utils.display import Display

from ...verify.rdmakit import files
from ...verify.rdmakit.cluster.summary import NodeResults, Summary, summarise
from ...verify.rdmakit.errors import InputError
from ...verify.rdmakit.findings import Finding, Result
from ...verify.rdmakit.report import cluster, page
from ...verify.rdmakit.report.document import as_document, from_document
from ...verify.rdmakit.report.text import as_text, printable
from ..plugin_utils.action import Action

_MOST_HOSTS_IN_FULL = 8


class ActionModule(Action):
    _requires_connection = False

    def _registered(self, host: str, kind: str) -> dict[str, Any]:
        return dict(self.task_vars["hostvars"][host].get(f"__rdmakit_{kind}", {}))

    def _result(self, host: str, kind: str) -> Result | None:
        document = self._registered(host, kind).get(kind)
        if document:
            return from_document(document)
        if kind == "mesh" and "ticket" in self._registered(
            host, "check"
        ):  # Else it would look as if none was asked for.
            why = str(self._registered(host, kind).get("msg", "the host was lost during the mesh"))
            return Result(kind, host, "full", "live", (Finding("unknown", "nodes", why, check="mesh.result"),))
        return None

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
        Path(self.values["results_dir"], "report.html").unlink(missing_ok=True)

    def _against(self, host: str, summary: Summary) -> str:
        errors = [found["msg"] for kind in ("check", "mesh") if (found := self._registered(host, kind)).get("failed")]
        reasons = [
            found.cause or found.observed if found.status == "fail" else f"could not tell: {found.observed}"
            for found in summary.result.findings
            if found.status in ("fail", "unknown") and host in found.hosts
        ]
        return printable(f"{host} is not ready: {' '.join(dict.fromkeys(errors or reasons))}")

    def act(self) -> dict[str, Any]:
        if self._task.args.get("forget"):
            self._forget()
            return {"changed": False}
        hosts = [str(host) for host in self._task.args["hosts"]]
        nodes = {host: NodeResults(self._result(host, "check"), self._result(host, "mesh")) for host in hosts}
        summary = summarise(nodes, {})
        shown = [result for node in nodes.values() for result in (node.check, node.mesh) if result]
        texts = [as_text(result, ANSIBLE_COLOR) for result in shown if len(hosts) <= _MOST_HOSTS_IN_FULL]
        Display().display("\n".join([*texts, cluster.as_text(summary, ANSIBLE_COLOR)]))
        if self.values["results_dir"]:
            for host, node in nodes.items():
                self._keep(host, {result.kind: as_document(result) for result in (node.check, node.mesh) if result})
            files.write(f"{self.values['results_dir']}/report.html", page.as_html(summary))
        bad = [host for host in hosts if summary.verdicts[host] != "ready"]
        return {"changed": False, "against": {host: self._against(host, summary) for host in bad}}
