"""All that a finding can name in `needs` and `breaks`. The engine refuses any other label.

Each label stands for something that works. A finding that does not pass is `blocked` if an earlier one
breaks a label that it needs. A label in lower case is about one thing: `link("mlx5_0:1")`.
"""

from __future__ import annotations

from collections.abc import Callable

from ..model.findings import Label

_KINDS: set[str] = set()


def _of_each(kind: str) -> Callable[[str], Label]:
    if kind in _KINDS:
        raise ValueError(f"two labels have the kind {kind!r}")
    _KINDS.add(kind)
    return lambda name: Label(kind, name)


def _of_the_node(kind: str) -> Label:
    return _of_each(kind)("")


def is_known(label: object) -> bool:
    return isinstance(label, Label) and label.kind in _KINDS


ADAPTERS = _of_the_node("adapters")  # Each needed adapter is on the bus, and has a driver that can make its device.
NUMBERING = _of_the_node("numbering")  # No lost adapter has shifted the names of the devices after it.
DEVICES = _of_the_node("devices")  # Each expected device and port exists.
NAMESPACE = _of_the_node("namespace")  # The network namespace shows the devices and their interfaces.
ADDRESSES = _of_the_node("addresses")  # The ports' IP addresses can be used from this network namespace.
DEVICE_FOLDER = _of_the_node("device_folder")  # Ordinary users can enter /dev/infiniband.
READABLE = _of_the_node("readable")  # Ordinary users can read the libraries, providers and .driver files.
MEMLOCK = _of_the_node("memlock")  # The process that probes may lock enough memory.
LOGIN_MEMLOCK = _of_the_node("login_memlock")  # So may a login that no line of limits.conf singles out.

# Of a file, or of a line in one.
obstacle = _of_each("obstacle")  # It is in nothing's way. The engine makes this label from `Finding.obstacle`.

# Of a kernel module.
module = _of_each("module")  # It is loaded, or loads on first use.
dependency = _of_each("dependency")  # It loads when a module that depends on it does, as even a blacklisted one can.

# Of a library or a provider.
library = _of_each("library")  # The loader finds it, and it loads.
driver_file = _of_each("driver_file")  # A .driver file names the provider.
provider = _of_each("provider")  # The provider's plugin is there, and loads.

# Of a device. The two on device nodes also take "rdma_cm".
device = _of_each("device")  # Its driver answers, and it has a GUID.
device_name = _of_each("device_name")  # The name belongs to the device that is expected under it.
device_node = _of_each("device_node")  # Its file in /dev/infiniband is right, and this process can open it.
user_access = _of_each("user_access")  # Ordinary users can open that file.

# Of a port.
link = _of_each("link")  # It is ACTIVE.
link_layer = _of_each("link_layer")  # It is InfiniBand or Ethernet, as expected.
bond = _of_each("bond")  # Each slave of its bond is up.
gid = _of_each("gid")  # It has a GID to send from.
subnet_manager = _of_each("subnet_manager")  # Its subnet manager answers.
firewall = _of_each("firewall")  # The packet filter lets its RoCE packets through.
traffic = _of_each("traffic")  # It can send at all.
cm_traffic = _of_each("cm_traffic")  # It can connect through rdma_cm.

# Of a network interface.
address = _of_each("address")  # It has the IP address that its port expects.
mtu = _of_each("mtu")  # It has the MTU that its port expects.
ipoib_mode = _of_each("ipoib_mode")  # It is in datagram or connected mode, as expected.
