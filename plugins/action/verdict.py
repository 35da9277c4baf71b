"""Judges all hosts together, prints and keeps their results, and returns what speaks against each."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from ansible.utils.color import ANSIBLE_COLOR
from ansible.utils.display import Display

from ...verify.rdmakit.base import files
from ...verify.rdmakit.base.frozen import replace
from ...verify.rdmakit.base.text import natural, printable
from ...verify.rdmakit.cluster import pairs
from ...verify.rdmakit.cluster.received import received
from ...verify.rdmakit.cluster.summary import NodeResults, Summary, no_result, summarise
from ...verify.rdmakit.model.findings import Finding, Result, now
from ...verify.rdmakit.output import cluster, html
from ...verify.rdmakit.output.folder import Folder, set_aside
from ...verify.rdmakit.output.text import as_text, some_names
from ..plugin_utils.action import Action

_MOST_HOSTS_IN_FULL = 8
_PAGE, _AGAIN = "report.html", "again.hosts"
_SILENT = {"check": "it was unreachable, or could not be checked", "mesh": "its part in the mesh left no result"}


def _reason(found: Finding) -> str:
    if found.status == "unknown":
        return f"could not tell: {found.observed}."
    return f"{found.cause or found.observed} ({found.subject})"


class ActionModule(Action):
    _requires_connection = False

    def _registered(self, host: str, kind: str) -> Mapping[str, Any]:
        found = self.task_vars["hostvars"][host].get(f"__rdmakit_{kind}")
        return found if isinstance(found, Mapping) else {}

    def _result(self, host: str, kind: str, hosts: list[str], time: str) -> Result:
        answer = self._registered(host, kind)
        why = answer.get("msg") or _SILENT[kind]
        if kind in answer:
            try:
                return received(json.loads(answer[kind]), kind, host, hosts, time)
            except (ValueError, RecursionError) as error:
                why = f"its answer cannot be used: {error}"
        return replace(no_result(kind, host, printable(str(why))), time=time)

    def _keep(self, folder: Folder, results: list[Result]) -> None:
        known = {*folder.nodes, *(result.host for result in results)}
        for new in results:
            result = pairs.carried(new, folder.result(new.host, new.kind), known)
            if self._task.check_mode:
                folder.hold(result)
            else:
                folder.put(result)

    def _forget(self, folder: Folder) -> None:
        """Make hosts unknown until they answer. An earlier run's result must not pass for this one's."""
        alive, batch = set(self.task_vars["ansible_play_hosts"]), self.task_vars["ansible_play_batch"]
        everyone = self.task_vars["ansible_play_hosts_all"]
        lost = [host for host in everyone if host not in alive and not self._registered(host, "check")]
        kinds = ("check", "mesh") if self.values["mesh"] and len(batch) > 1 else ("check",)
        set_aside(folder.path, _PAGE)
        self._keep(folder, [no_result(kind, str(host), _SILENT[kind]) for host in (*batch, *lost) for kind in kinds])

    def _with_stored(self, results: list[Result]) -> Summary:
        """Judge this run's hosts together with those of earlier runs, as `rdmakit report` will."""
        folder = Folder(self.values["results_dir"], may_be_new=True)
        self._keep(folder, results)
        for name, problem in folder.problems.items():
            host, kind, _ = name.rsplit(".", 2)
            if not any((result.host, result.kind) == (unquote(host), kind) for result in results):
                folder.hold(no_result(kind, unquote(host), problem))
        summary = summarise(folder.nodes, {}, scans=folder.scans)
        if not self._task.check_mode:
            again = cluster.host_list(cluster.to_verify_again(summary), for_file=True)
            for name, text in ((_PAGE, html.as_html(summary)), (_AGAIN, again)):
                set_aside(folder.path, name)
                files.write(os.path.join(folder.path, name), text)
        return summary

    def _next_step(self, host: str, summary: Summary) -> str:
        if not self.values["results_dir"] or self._task.check_mode:
            return ""
        options = f"--limit @{shlex.quote(os.path.join(self.values['results_dir'], _AGAIN))}"
        if host not in summary.failed_peers:
            return f" Once it is mended, verify with {options}"
        if self.values["mesh_sample"]:  # A sample of other hosts has other pairs.
            options += """ -e '{"rdmakit_mesh_sample": null}'"""
        peers = some_names(sorted(summary.failed_peers[host], key=natural))
        return f" It has yet to pass with {peers}. Once it is mended, verify with {options}"

    def _against(self, host: str, summary: Summary) -> str:
        answers = [self._registered(host, kind) for kind in ("check", "mesh")]
        errors = [str(answer["msg"]) for answer in answers if answer.get("failed") and answer.get("msg")]
        reasons = [
            _reason(found)
            for found in summary.result.findings
            if found.status in ("fail", "unknown") and host in found.hosts
        ]
        words = " ".join(dict.fromkeys(errors or reasons))
        return printable(f"{host} is not ready: {words}{self._next_step(host, summary)}")

    def act(self) -> dict[str, Any]:
        if self._task.args.get("forget"):
            if self.values["results_dir"] and not self._task.check_mode:
                self._forget(Folder(self.values["results_dir"], may_be_new=True))
            return {"changed": False}
        hosts, time = [str(host) for host in self._task.args["hosts"]], now()
        meshed = (self.values["mesh"] and len(hosts) > 1) or any(
            "ticket" in self._registered(host, "check") for host in hosts
        )
        kinds = ("check", "mesh") if meshed else ("check",)
        nodes = {host: NodeResults(*(self._result(host, kind, hosts, time) for kind in kinds)) for host in hosts}
        results = [result for node in nodes.values() for result in node.results]
        summary = self._with_stored(results) if self.values["results_dir"] else summarise(nodes, {})
        texts = [as_text(result, ANSIBLE_COLOR) for result in results if len(hosts) <= _MOST_HOSTS_IN_FULL]
        report = cluster.as_text(summary, ANSIBLE_COLOR, verbose=Display().verbosity > 0, option="-v")
        Display().display("\n".join([*texts, report]))
        bad = [host for host in hosts if summary.verdicts[host] != "ready"]
        return {"changed": False, "against": {host: self._against(host, summary) for host in bad}}
