"""Gets the facts from where --root or --from says, or else from this node."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..base.errors import InputError
from ..base.frozen import replace
from ..checks.case import Case
from ..facts.tree import Tree
from ..model import expectation

GATHER_SECONDS = 60


def capture(root: str) -> Tree:
    """Return the tree of a folder or a tarball. What is unpacked lasts until the tree is closed or dropped."""
    if os.path.isdir(root):
        tree = Tree(root)
    elif os.path.isfile(root):
        from ..facts.packed import PackedTree

        tree = PackedTree(root)
    else:
        hint = "a tarball must be a plain file" if os.path.exists(root) else "it does not exist"
        raise InputError(f"--root {root} is not a folder or a tarball: {hint}")
    if not tree.has_top_folder and not tree.is_bundle:
        inside = [name for name in tree.names("/") or () if tree.exists(f"/{name}/sys")]
        tree.close()
        hint = ""
        if inside and os.path.isdir(root):
            hint = f"; did you mean {os.path.join(root, inside[0])}?"
        elif inside:
            hint = f"; unpack it, and name a folder in it, such as {inside[0]!r}"
        raise InputError(f"--root {root} holds no sys, proc or etc folder{hint}")
    return tree


def _capture_of(arguments: Namespace) -> Tree:
    """The arguments keep the tree, so that a tarball is unpacked once, and freed when the command is done."""
    if "capture" not in arguments:
        arguments.capture = capture(arguments.root)
    tree: Tree = arguments.capture
    return tree


def tree_of(arguments: Namespace) -> Tree | None:
    """Return the tree that a command reads. A snapshot and a bundle have facts, and no tree."""
    if arguments.snapshot is not None:
        return None
    tree = Tree() if arguments.root is None else _capture_of(arguments)
    return None if tree.is_bundle else tree


@contextmanager
def named_as_given(tree: Tree, root: str) -> Iterator[None]:
    """Make errors name the tarball, and not the folder into which it was unpacked."""
    try:
        yield
    except InputError as error:
        if os.path.isdir(root):
            raise
        raise InputError(str(error).replace(tree.outside("/"), f"{root}:")) from None


def detailed(case: Case, arguments: Namespace, deadline: float, *, quick: bool = False) -> Case:
    """Return a case with its QoS, link health, firmware settings and history. A snapshot or a bundle has its own."""
    tree, state = tree_of(arguments), getattr(arguments, "state", None)
    if tree is None:
        if state is not None and arguments.root is not None:
            raise InputError(f"--state {state}: a bundle has its own history")
        return case
    from ..facts.details import with_details

    return replace(case, facts=with_details(tree, case.facts, case.expectation, deadline, quick=quick, state=state))


def _captured_case(tree: Tree, deadline: float, wanted: expectation.Expectation | None) -> Case:
    if tree.is_bundle:
        from ..node import bundle_case

        case = bundle_case.read(tree)
        return case if wanted is None else replace(case, expectation=wanted, own_expectation=False)
    from ..facts.gather import gather

    if wanted is None and tree.exists(expectation.DEFAULT_PATH):
        wanted = expectation.read(tree.outside(expectation.DEFAULT_PATH))
    wanted = wanted or expectation.Expectation()
    return Case(gather(tree, wanted, deadline), wanted, source="root", captured=True)


def case_from(
    arguments: Namespace, deadline: float, wanted: expectation.Expectation | None = None, *, brief: bool = False
) -> Case:
    """Return a passive case. Without `wanted`, the node is held to the expectation that it has."""
    own = wanted is None
    if arguments.snapshot is not None:
        from ..model import snapshot_file

        facts, origin, stored = snapshot_file.read(arguments.snapshot)
        return Case(facts, wanted or stored, source="snapshot", captured=origin == "root", own_expectation=own)
    if arguments.root is not None:
        tree = _capture_of(arguments)
        with named_as_given(tree, arguments.root):
            return _captured_case(tree, deadline, wanted)
    from ..facts.gather import gather  # A snapshot needs none of the readers.

    wanted = wanted or expectation.read(None)
    return Case(gather(Tree(), wanted, deadline, brief=brief), wanted, own_expectation=own)


@contextmanager
def opened_case(path: str, deadline: float) -> Iterator[tuple[Tree, Case]]:
    """Yield the tree and the detailed passive case of a capture or a bundle, and free what was unpacked."""
    arguments = Namespace(root=path, snapshot=None)
    with closing(_capture_of(arguments)) as tree:
        yield tree, detailed(case_from(arguments, deadline), arguments, deadline)
