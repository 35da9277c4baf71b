"""Cordons and drains a node in Kubernetes, and uncordons it. This runs on the controller, which has the rights."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from ..base import programs
from ..base.errors import InputError

REASON = "upgrade.rdmakit/reason"  # The gate's admission policy keeps nodes from changing it.
_CALL_SECONDS = 60
_READY_SECONDS = 600
_TRIES = 5
_REASON_CHARACTERS = 500

Document = dict[str, Any]


class Kubectl:
    """One node of the cluster that a kubeconfig names. `playbook` is `upgrade` or `site`."""

    def __init__(self, values: Mapping[str, Any], host: str, folder: str, playbook: str) -> None:
        self._kubeconfig = os.path.abspath(os.path.join(folder, os.path.expanduser(values["upgrade_kubeconfig"])))
        self._name = values["upgrade_kubernetes_name"] or host.lower()
        self._options, self._seconds = values["upgrade_kubectl_drain_options"], values["upgrade_timeout"]
        self._mark, self._manager = f"rdmakit {playbook}: ", f"rdmakit-{playbook}"

    def _run(self, verb: str, *words: str, advice: str = "", seconds: float = 0) -> str:
        if not os.path.isfile(self._kubeconfig) or not os.path.getsize(self._kubeconfig):
            raise InputError(f"rdmakit_upgrade_kubeconfig: {self._kubeconfig} is missing or empty on the controller")
        if not programs.find("kubectl"):
            raise InputError("rdmakit_upgrade_kubeconfig is set, and kubectl is not on the controller's PATH")
        command = ["kubectl", verb, f"--kubeconfig={self._kubeconfig}", *words, "--", f"node/{self._name}"]
        code, output, errors = programs.run(command, seconds + _CALL_SECONDS)
        if code != 0:
            raise InputError(f"kubectl {verb} failed: {(errors or output).strip()[-700:]}. {advice}".strip())
        return output

    def _node(self) -> Document:
        found = self._run("get", "--output=json", "--show-managed-fields", "--ignore-not-found")
        if not found.strip():
            raise InputError(
                f"Kubernetes has no node {self._name}. Set rdmakit_upgrade_kubernetes_name or, for a host outside "
                "Kubernetes, unset rdmakit_upgrade_kubeconfig."
            )
        node: Document = json.loads(found)
        return node

    def _is_ours(self, node: Document) -> bool:
        """Our reason outlasts an admin's uncordon and later cordon, but the server notes who set the field."""
        by_another = any(
            entry.get("manager") != self._manager and "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
            for entry in node["metadata"].get("managedFields", ())
        )
        return node["metadata"].get("annotations", {}).get(REASON, "").startswith(self._mark) and not by_another

    def _is_anothers(self, node: Document) -> bool:
        return bool(node["spec"].get("unschedulable")) and not self._is_ours(node)

    def _set(self, reason: str | None, unless: Callable[[Document], bool]) -> Document:
        """Cordon the node or, without a reason, uncordon it. Return it as it was. Nobody can come in between."""
        node, tries = self._node(), _TRIES
        while not unless(node):
            version = node["metadata"]["resourceVersion"]
            metadata = {"resourceVersion": version, "annotations": {REASON: reason}}
            patch = json.dumps({"metadata": metadata, "spec": {"unschedulable": True if reason else None}})
            try:
                self._run("patch", "--type=merge", f"--field-manager={self._manager}", f"--patch={patch}")
                break
            except InputError:
                node, tries = self._node(), tries - 1
                if not tries or node["metadata"]["resourceVersion"] == version:  # It was no conflict.
                    raise
        return node

    def check(self) -> None:
        """Raise unless the node is known, and we may cordon it."""
        self._node()
        self._run("patch", "--type=merge", "--dry-run=server", '--patch={"spec": {"unschedulable": true}}')

    def cordon(self, why: str) -> None:
        """Cordon the node, or renew the reason. Somebody else's cordon stays theirs."""
        self._set(f"{self._mark}{why}"[:_REASON_CHARACTERS], unless=self._is_anothers)

    def drain(self) -> None:
        self.cordon("in progress")
        advice = "The node stays cordoned. See rdmakit_upgrade_kubectl_drain_options and rdmakit_upgrade_timeout."
        words = ("--ignore-daemonsets", f"--timeout={self._seconds}s", *self._options)
        self._run("drain", *words, advice=advice, seconds=self._seconds)

    def uncordon(self) -> str:
        """Put the node back if it is ours to. Return a note if it is not."""
        if self._is_ours(self._node()):  # Else a change that breaks the kubelet would go on to every node.
            seconds = min(self._seconds, _READY_SECONDS)
            advice = "The node is not Ready in Kubernetes, and stays cordoned."
            self._run("wait", "--for=condition=Ready", f"--timeout={seconds}s", advice=advice, seconds=seconds)
        node = self._set(None, unless=lambda node: not self._is_ours(node))
        return "It stays cordoned, since somebody else cordoned it." if self._is_anothers(node) else ""


def for_host(values: Mapping[str, Any], variables: Mapping[str, Any], playbook: str) -> Kubectl | None:
    """`variables` are Ansible's for the host. No kubeconfig is ever guessed."""
    if not values["upgrade_kubeconfig"]:
        return None
    return Kubectl(values, variables["inventory_hostname"], variables.get("inventory_dir") or ".", playbook)
