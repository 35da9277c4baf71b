"""`rdmakit validate`. The judging is the collection's, since it must be that of the playbooks."""

from __future__ import annotations

import importlib
import importlib.util
import os
import warnings
from argparse import ArgumentParser, Namespace
from types import ModuleType

from ..base.errors import InputError

_VALIDATOR = "ansible_collections.rdmakit.stack.plugins.plugin_utils.inventory"


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 the inventory is valid, 2 it is not, or it could not be read."
    parser.add_argument("inventory", metavar="INVENTORY", help="a file or a folder, as for ansible-playbook -i")


def _validator() -> ModuleType:
    """Start Ansible, and return the validator of the collection that ansible-playbook would find."""
    if importlib.util.find_spec("ansible") is None:
        raise InputError(
            "validate needs Ansible, which this Python lacks. Run it on the controller, where pip has installed rdmakit"
        )
    os.environ["ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"] = "true"  # Ansible reads its settings as it is imported.
    warnings.filterwarnings("ignore", module=r"ansible\.")  # Python's, on Ansible's own code.
    try:
        importlib.import_module("ansible.constants")  # First, since ansible.cli prints a traceback for its errors.
        importlib.import_module("ansible.cli")
    except (Exception, SystemExit) as error:  # As for a wrong ansible.cfg, or a locale that is not UTF-8.
        raise InputError(f"Ansible does not start: {' '.join(str(error).split())}") from error
    try:
        importlib.import_module("ansible.plugins.loader").init_plugin_loader()
        return importlib.import_module(_VALIDATOR)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"validate needs ansible-core 2.16 or newer, and this release's collection rdmakit.stack: {error}. "
            "`ansible-galaxy collection list rdmakit.stack` shows which one Ansible finds"
        ) from error


def run(arguments: Namespace) -> int:
    path = arguments.inventory
    if not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError(f"the inventory {path} is no file or folder")
    validator = _validator()
    try:
        outcome = validator.validate(path)
    except Exception as error:  # Ansible lets some through, as for a YAML alias that holds itself.
        raise InputError(f"cannot judge the inventory {path}: {type(error).__name__}: {error}") from error
    print(outcome.as_text(path), end="")
    return 2 if outcome.problems else 0
