"""RDMA adapters and GPUs on the PCI bus."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from ..knowledge.drivers import BY_PCI_DRIVER, DRIVERS
from .devices import CLASS, PCI_ADDRESS
from .model import PciFunction
from .tree import Tree

_BUS = "/sys/bus/pci/devices"
_ADAPTER_VENDORS = {driver.vendor for driver in DRIVERS.values()}
_GPU_CLASSES = {"10de": ("0x0300", "0x0302"), "1002": ("0x0380", "0x1200")}
_ACS_CAPABILITY = 0x000D
_ACS_REQUEST_REDIRECT = 0x0004


def _speed(tree: Tree, path: str) -> float | None:
    match = re.match(r"([0-9]{1,3}(?:\.[0-9]+)?) GT/s", tree.value(path) or "")
    return float(match[1]) if match else None


def _width(tree: Tree, path: str) -> int | None:
    lanes = tree.number(path)
    return lanes if lanes and 0 < lanes <= 32 else None


def redirects(config: bytes | None) -> bool | None:
    """Tell from a bridge's configuration space whether ACS sends peer requests up to the root complex."""
    if config is None or len(config) < 256:  # Only root reads past the first 64 bytes.
        return None
    offset, seen = 0x100, set()
    while 0x100 <= offset <= len(config) - 8 and offset not in seen:
        seen.add(offset)
        header = int.from_bytes(config[offset : offset + 4], "little")
        if header & 0xFFFF == _ACS_CAPABILITY:
            return bool(config[offset + 6] & _ACS_REQUEST_REDIRECT)
        offset = header >> 20 & 0xFFC
    return False


def _wanted_driver(tree: Tree, kernel: str | None, modalias: str | None) -> str | None:
    aliases = tree.text(f"/lib/modules/{kernel}/modules.alias", 32 << 20) if modalias else None
    for pattern, module in re.findall(rf"alias (pci:\S+) ({'|'.join(BY_PCI_DRIVER)})\n", (aliases or "") + "\n"):
        if fnmatchcase(modalias or "", pattern):
            return str(module)
    return None


def _function(tree: Tree, kernel: str | None, folder: str, *, gpu: bool, acs: bool) -> PciFunction:
    real = tree.real(folder)
    parts = real.split("/")
    above = {part: "/".join(parts[: depth + 1]) for depth, part in enumerate(parts[:-1]) if PCI_ADDRESS.fullmatch(part)}
    slot = real.rpartition("/")[0]
    driver = tree.link(f"{real}/driver") or ("" if tree.live else None)
    answers = {name: redirects(tree.data(f"{path}/config", 4096)) for name, path in above.items() if acs}
    return PciFunction(
        address=parts[-1],
        vendor=(tree.value(f"{real}/vendor") or "")[2:] or None,
        device=(tree.value(f"{real}/device") or "")[2:] or None,
        gpu=gpu,
        driver=driver,
        wanted_driver=driver
        if driver in BY_PCI_DRIVER
        else None
        if gpu or driver
        else _wanted_driver(tree, kernel, tree.value(f"{real}/modalias")),
        physical_function=tree.link(f"{real}/physfn"),
        speed=_speed(tree, f"{real}/current_link_speed"),
        max_speed=_speed(tree, f"{real}/max_link_speed"),
        width=_width(tree, f"{real}/current_link_width"),
        max_width=_width(tree, f"{real}/max_link_width"),
        slot_speed=_speed(tree, f"{slot}/max_link_speed"),
        slot_width=_width(tree, f"{slot}/max_link_width"),
        bridges=tuple(above),
        redirecting=tuple(name for name, on in answers.items() if on) if acs and None not in answers.values() else None,
    )


def read(tree: Tree, kernel: str | None) -> tuple[PciFunction, ...] | None:
    """Read the functions that have, or may have, an RDMA device, and the GPUs."""
    backing = [tree.real(f"{CLASS}/{name}/device") for name in tree.names(CLASS) or ()]
    adapters = {path.rpartition("/")[2]: path for path in backing if PCI_ADDRESS.fullmatch(path.rpartition("/")[2])}
    with_device, gpus = set(adapters), {}
    addresses = tree.names(_BUS)
    for address in addresses or ():
        folder = f"{_BUS}/{address}"
        vendor, kind = (tree.value(f"{folder}/vendor") or "")[2:], tree.value(f"{folder}/class") or ""
        if kind.startswith(_GPU_CLASSES.get(vendor, ())):
            gpus[address] = folder
        elif vendor in _ADAPTER_VENDORS and kind.startswith(("0x02", "0x0c06")):
            adapters[address] = folder
    if addresses is None and not adapters:
        return None
    found = [
        _function(tree, kernel, folder, gpu=address in gpus, acs=bool(gpus))
        for address, folder in sorted({**adapters, **gpus}.items())
    ]
    return tuple(item for item in found if item.gpu or item.wanted_driver or item.address in with_device)
