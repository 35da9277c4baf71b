"""A node's state in Kubernetes. A drain is a NoSchedule taint, and its reason and the comment are annotations."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote, urlencode

from . import conditions
from .conditions import Condition
from .interface import MARK, Node
from .kubernetes_api import JSON, Api, Conflict, Document

# The chart's admission policy lets a gate change only what begins with `rdmakit/`.
TAINT = "rdmakit/not-ready"
REASON = "rdmakit/reason"
CLAIM = "rdmakit/claim"
LABEL = "rdmakit/gate"  # `watching`, `claiming` or `tainted`. Taints and annotations cannot be selected by.
_NODES = "/api/v1/nodes"
_NAMES_ONLY = f"{JSON};as=Table;g=meta.k8s.io;v=v1"
_PAGE = 500
_PAUSE_SECONDS = 0.2


def _taints(document: Document) -> list[Document]:
    return document.get("spec", {}).get("taints") or []


def _is_our_taint(taint: Document) -> bool:
    return taint.get("key") == TAINT and taint.get("effect") == "NoSchedule"


def as_node(document: Document) -> Node:
    """A cordon takes a node out of service. The taints of others do not, since jobs often tolerate them."""
    name, notes = document["metadata"]["name"], document["metadata"].get("annotations") or {}
    claim = notes.get(CLAIM, "")
    if any(map(_is_our_taint, _taints(document))):
        return Node(name, frozenset({"DRAIN"}), MARK + notes.get(REASON, "").removeprefix(MARK), claim)
    if document.get("spec", {}).get("unschedulable"):
        return Node(name, frozenset({"DOWN"}), "cordoned", claim)
    return Node(name, frozenset(), "", claim)


def patch_for(document: Document, reason: str, claim: str) -> Document | None:
    """Return the merge patch that leaves a node tainted for `reason`, or not if it is empty. None if it is so."""
    metadata, taints = document["metadata"], _taints(document)
    label = "tainted" if reason else "claiming" if claim else "watching"
    notes = {REASON: reason or None, CLAIM: claim or None}
    # The list of taints can only be replaced as a whole. With the version, the server refuses if it has changed.
    patch: Document = {
        "metadata": {"resourceVersion": metadata["resourceVersion"], "labels": {LABEL: label}, "annotations": notes}
    }
    if bool(reason) != any(map(_is_our_taint, taints)):
        ours = [{"key": TAINT, "effect": "NoSchedule"}] if reason else []
        return {**patch, "spec": {"taints": [*(one for one in taints if not _is_our_taint(one)), *ours]}}
    present = {key: (metadata.get("annotations") or {}).get(key) for key in notes}
    return None if present == notes and (metadata.get("labels") or {}).get(LABEL) == label else patch


class Kubernetes:
    """This node's view of the API server, for one run of the gate. A healthy node that is up to date asks once."""

    verb = "taint"

    def __init__(self, api: Api, name: str, deadline: float) -> None:
        self.name, self.deadline = name, deadline
        self._api, self._path = api, f"{_NODES}/{quote(name, safe='')}"
        self._latest: Document | None = None
        self._gated: list[str] | None = None

    def _document(self) -> Document:
        if self._latest is None:
            self._latest = self._api.call("GET", self._path, self.deadline)
        return self._latest

    def _list(self, key: str, form: str, **query: str) -> Iterator[Document]:
        """All pages show the same moment."""
        while True:
            page = self._api.call("GET", f"{_NODES}?{urlencode({**query, 'limit': _PAGE})}", self.deadline, form=form)
            yield from page.get(key) or ()
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def _change(self, wanted: Callable[[str, str], tuple[str, str]]) -> None:
        """Give the node the reason and the claim that `wanted` makes of its present ones."""
        while True:
            document, self._latest = self._document(), None  # A call that fails may have taken effect.
            node = as_node(document)
            patch = patch_for(document, *wanted(node.reason if node.drained else "", node.comment))
            try:
                form = "application/merge-patch+json"
                self._latest = self._api.call("PATCH", self._path, self.deadline, patch, form) if patch else document
                return
            except Conflict:
                if time.monotonic() + _PAUSE_SECONDS > self.deadline:
                    raise
                time.sleep(random.uniform(0, _PAUSE_SECONDS))

    def enrol(self) -> None:
        """Make the node count towards the cap, and tidy up after a taint that was removed by hand."""
        self._change(lambda reason, claim: (reason, claim))

    def everyone(self) -> list[Node]:
        """Return the nodes that have an enforcing gate. A Node is large, so only those with a mark are fetched."""
        if self._gated is None:
            rows = self._list("rows", _NAMES_ONLY, labelSelector=LABEL, includeObject="None")
            self._gated = [row["cells"][0] for row in rows]
        nodes = {name: Node(name, frozenset()) for name in self._gated}
        nodes[self.name] = self.own()
        marked = self._list("items", JSON, labelSelector=f"{LABEL} in (claiming,tainted)")
        nodes.update((node.name, node) for node in map(as_node, marked))
        return list(nodes.values())

    def own(self) -> Node:
        return as_node(self._document())

    def drain(self, reason: str) -> None:
        self._change(lambda _, claim: (reason.replace('"', "'"), ""))

    def resume(self) -> None:
        self._change(lambda _, claim: ("", claim))

    def set_comment(self, comment: str) -> None:
        self._change(lambda reason, _: (reason, comment))

    def publish(self, wanted: Sequence[Condition]) -> None:
        """Set our conditions. The server merges them into the others by their type."""
        present = self._document().get("status", {}).get("conditions") or []
        if due := conditions.due(wanted, present, time.time()):
            patch, form = {"status": {"conditions": due}}, "application/strategic-merge-patch+json"
            self._latest = self._api.call("PATCH", f"{self._path}/status", self.deadline, patch, form)
