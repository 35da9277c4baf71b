"""Asks a GPU's own library whether this process may use it. Call this from a child: a sick driver can hang."""

import ctypes
from contextlib import suppress
from typing import Literal, Optional

from ..base.frozen import frozen

_LIBRARIES = {
    "cuda": ("libcuda.so.1",),
    "rocm": ("libamdhip64.so", "/opt/rocm/lib/libamdhip64.so", *(f"libamdhip64.so.{major}" for major in (7, 6, 5))),
}


@frozen
class Gpu:
    """A GPU whose memory an adapter can reach."""

    address: str
    runtime: Literal["cuda", "rocm"]
    dmabuf: bool = False  # Its memory is handed over as a dma-buf, for lack of a peer memory module.


def _library(gpu: Gpu) -> Optional[ctypes.CDLL]:
    for name in _LIBRARIES[gpu.runtime]:
        with suppress(OSError):
            return ctypes.CDLL(name)
    return None


def number_of(gpu: Gpu) -> Optional[int]:
    """Return a GPU's number, or None if it is out of reach, as in a job that was not given it.

    The numbers do not follow the PCI addresses, and they count only the GPUs that the process is shown.
    """
    library, number, address = _library(gpu), ctypes.c_int(), gpu.address.encode()
    if library is None:
        return None
    if gpu.runtime == "cuda":
        error = library.cuInit(0) or library.cuDeviceGetByPCIBusId(ctypes.byref(number), address)
    else:
        error = library.hipDeviceGetByPCIBusId(ctypes.byref(number), address)
    return None if error else number.value
