"""Faults to inject into an installed lab node, each with the root cause that `check` must name.

`catalogue` marks the published set that the score in the docs is about. The others are further faults of the same kinds.
"""

import re
from dataclasses import dataclass, field

PRELUDE = """
L=$(dirname $(realpath $(ldconfig -p | awk '/libibverbs.so.1 /{print $NF; exit}'))); P=$L/libibverbs
drop() { nft "add table inet f; add chain inet f c { type filter hook ${2:-input} priority 0; }; add rule inet f c $1 drop"; }
unit() { printf '%s\\n' '[Service]' 'ExecStart=/bin/sleep 9999' "$@" >/etc/systemd/system/job.service; systemctl daemon-reload; }
expect() { python3 -c 'import json,sys; p="/etc/rdmakit/expect.json"; e=json.load(open(p)); e.update(json.loads(sys.argv[1])); json.dump(e,open(p,"w"))' "$1"; }
second() { rail 0 $1; }
rail() { ip link add d$1 type dummy; ip addr add $2 dev d$1; ip link set d$1 up; rdma link add rxe$(($1 + 1)) type rxe netdev d$1; }
leaves() { ip route get 192.168.77.200 from $1 | grep -w "dev $2"; }
OWN=$(ip -o -4 addr show eth1 | awk '{print $4}')
"""
USER, UNIT = ("--user", "u"), ("--unit", "job")
ROOMY = "LimitMEMLOCK=infinity"
NAMED_UNIT = {"rdmakit_memlock_units": ["job"]}
MANAGED_ADDRESS = {"rdmakit_interfaces": [{"name": "eth1", "address": "192.168.77.{{ inventory_hostname[1:] }}/24"}]}
TWO_PORTS = """expect '{"ports": [{"device": "rxe0"}, {"device": "rxe1"}]}'"""


@dataclass(frozen=True)
class Fault:
    name: str
    injection: str
    causes: dict = field(default_factory=dict)  # Failing check -> words in its finding. Empty if harmless.
    tags: str = ""  # The repair tags that it must carry, and with which `site` must mend it.
    arguments: tuple = ()
    wrapper: str = ""  # What the commands run under.
    variables: dict = field(default_factory=dict)
    mentions: str = ""  # Words in any finding.
    afterwards: str = "true"  # Must succeed after the repair, and after the commands.
    typed: bool = False  # Its commands must mend it, although `site` does not.
    catalogue: bool = False


def printed_commands(text):
    """Return the commands in a result's text, in the order in which it shows them."""
    return [line[9:] for block in re.findall(r"(?m)^  run .*\n((?: {9}.*\n?)+)", text) for line in block.splitlines()]


def listed(*arguments, **options):
    return Fault(*arguments, **options, catalogue=True)


def blacklist(module):
    return f"echo 'blacklist {module}' >/etc/modprobe.d/x.conf; rmmod {module}"


QUARANTINED = "test -n \"$(find /var/lib/rdmakit/quarantine -name '{}')\"".format

FAULTS = [
    listed("rdma_ucm blacklisted", blacklist("rdma_ucm"), {"module.loadable": "/etc/modprobe.d/x.conf"}, "modules"),
    listed(
        "rdma_ucm forbidden by an install line",
        "echo 'install rdma_ucm /bin/false' >/etc/modprobe.d/x.conf; rmmod rdma_ucm",
        {"module.loadable": "/etc/modprobe.d/x.conf"},
    ),
    listed("ib_umad blacklisted", blacklist("ib_umad"), {"module.loadable": "ib_umad is blacklisted"}, "modules"),
    listed("uverbs node removed", "rm /dev/infiniband/uverbs0", {"device.node": "uverbs0 is gone"}, "limits"),
    listed(
        "uverbs node closed to users", "chmod 600 /dev/infiniband/uverbs0", {"device.access": "mode 0600"}, "limits"
    ),
    listed(
        "uverbs node with no driver behind it",
        "rm /dev/infiniband/uverbs0; mknod -m 666 /dev/infiniband/uverbs0 c 231 200",
        {"device.node": "231:200"},
        "limits",
    ),
    listed("device renamed", "rdma dev set rxe0 name foo0", {"device.present": "renamed to foo0"}),
    listed(
        "unit with PrivateDevices",
        f"unit PrivateDevices=yes User=u {ROOMY}",
        {"device.node": "PrivateDevices=yes"},
        arguments=UNIT,
    ),
    listed(
        "exclusive namespace mode",
        "rdma system set netns exclusive; ip netns add x",
        {"device.namespace": "exclusive"},
        wrapper="ip netns exec x",
    ),
    listed(
        "librdmacm in the plugin folder",
        "mv $L/librdmacm.so.1* $P/; ldconfig",
        {"library.loadable": "plugin folder"},
        "userspace",
        afterwards="! ls $P/librdmacm*",
    ),
    listed(
        "old libibverbs shadows the packaged one",
        "sed s/rdmav34/rdmav25/g $L/libibverbs.so.1 >/usr/local/lib/libibverbs.so.1; ldconfig",
        {"library.loadable": "/usr/local/lib/libibverbs.so.1 shadows"},
        "userspace",
        afterwards=QUARANTINED("libibverbs.so.1"),
    ),
    listed(
        "empty libibverbs shadows the packaged one",
        "cp $L/libibverbs.so.1 /usr/local/lib/; ldconfig; : >/usr/local/lib/libibverbs.so.1",
        {"library.loadable": "is empty"},
        "userspace",
    ),
    listed("provider removed", "mv $P/librxe-rdmav34.so /root/", {"provider.loadable": "is missing"}, "userspace"),
    listed("provider empty", "truncate -s 0 $P/librxe-rdmav34.so", {"provider.loadable": "is empty"}, "userspace"),
    listed(
        "provider with another ABI suffix",
        "mv $P/librxe-rdmav34.so $P/librxe-rdmav25.so",
        {"provider.loadable": "ABI suffix"},
        "userspace",
        afterwards=QUARANTINED("librxe-rdmav25.so"),
    ),
    listed(".driver file removed", "rm /etc/libibverbs.d/rxe.driver", {"provider.listed": "rxe.driver"}, "userspace"),
    listed(
        ".driver file misspelt",
        "echo 'drivr rxe' >/etc/libibverbs.d/rxe.driver",
        {"provider.listed": "drivr rxe"},
        "userspace",
        afterwards=QUARANTINED("rxe.driver"),
    ),
    listed(
        "user with 64 KiB of memlock",
        """echo 'u - memlock 64' >/etc/security/limits.d/99-low.conf; expect '{"users": ["u"]}'""",
        {"limits.memlock": "99-low.conf"},
        "limits",
        USER,
    ),
    listed(
        "unit with the default memlock",
        """unit User=u; expect '{"units": ["job"]}'""",
        {"limits.memlock": "8 MiB"},
        "limits",
        UNIT,
        variables=NAMED_UNIT,
    ),
    listed("link down", "ip link set eth1 down", {"port.state": "ip link set dev eth1 up"}, typed=True),
    listed(
        "address gone",
        """ip -4 addr flush dev eth1; expect '{"ports": [{"device": "rxe0", "netdev": "eth1", "address": "'$OWN'", "managed": true}]}'""",
        {"address.ip": "eth1 lacks"},
        "network",
        variables=MANAGED_ADDRESS,
    ),
    listed("UDP 4791 dropped", "drop 'udp dport 4791'", {"address.firewall": "4791"}, "network"),
    listed(
        "two faults in two layers",
        f"rm /etc/libibverbs.d/rxe.driver; {blacklist('rdma_ucm')}",
        {"module.loadable": "rdma_ucm", "provider.listed": "rxe.driver"},
        "modules,userspace",
    ),
    listed(
        "a fault on one of two devices",
        f"second 10.9.0.1/24; {TWO_PORTS}; rm /dev/infiniband/uverbs1",
        {"device.node": "uverbs1"},
        "limits",
        mentions="100 exchanges",
    ),
    listed(
        "a .driver file for an absent provider",
        "echo 'driver nes' >/etc/libibverbs.d/nes.driver",
        mentions="nes.driver",
    ),
    listed(
        "provider in the library folder",
        "mv $P/librxe-rdmav34.so $L/",
        tags="userspace",
        mentions="belongs in",
        afterwards="test -e $P/librxe-rdmav34.so -a ! -e $L/librxe-rdmav34.so",
    ),
    listed("rdma_ucm not loaded", "rmmod rdma_ucm", mentions="connected on"),
    listed("ib_umad not loaded and not expected", """rmmod ib_umad; expect '{"modules": []}'"""),
    listed(
        "a gap in the GID table",
        "ip addr add 192.168.78.1/24 dev eth1; ip addr del $OWN dev eth1",
        mentions="use GID index 2",
    ),
    listed("a second device on the same subnet", "second 192.168.77.99/24", mentions="shares the subnet", typed=True),
    listed("default route on a plain interface", "ip route add default dev eth0", mentions="error -19"),
    Fault(
        "four rails on one subnet",
        "for n in 0 1 2; do rail $n 192.168.77.9$n/24; done",
        arguments=("--level", "quick"),
        mentions="shares the subnet",
        afterwards="leaves ${OWN%/*} eth1 && leaves 192.168.77.90 d0 && leaves 192.168.77.91 d1 && leaves 192.168.77.92 d2",
        typed=True,
    ),
    Fault(
        "expected multicast by a plain interface",
        """ip route add default dev eth0; expect '{"multicast": true}'""",
        mentions="error -19",
        afterwards="ip route get 239.1.1.1 | grep -w eth1",
        typed=True,
    ),
    Fault(
        "a dependency forbidden",
        "echo 'install rdma-cm /bin/true' >/etc/modprobe.d/y.conf; rmmod $(ls /sys/module/rdma_cm/holders) rdma_cm",
        {"module.loadable": "y.conf"},
    ),
    Fault(
        "blacklisted under /usr/lib",
        "echo 'blacklist rdma-ucm' >/usr/lib/modprobe.d/y.conf; rmmod rdma_ucm",
        {"module.loadable": "y.conf"},
        "modules",
    ),
    Fault("device folder closed", "chmod 700 /dev/infiniband", {"device.access": "folder"}, "limits"),
    Fault("libnl gone", "rm $L/libnl-route-3.so.200*; ldconfig", {"library.loadable": "libnl-route"}),
    Fault("module file empty", "rmmod rdma_ucm; : >$(modinfo -n rdma_ucm)", {"module.loadable": "is empty"}),
    Fault(
        "driver blacklisted and gone",
        f"rdma link delete rxe0; {blacklist('rdma_rxe')}",
        {"pci.driver": "x.conf"},
        "drivers",
    ),
    Fault("software device deleted", "rdma link delete rxe0", {"device.present": "rxe0 does not exist"}, "drivers"),
    Fault("all device nodes removed", "rm -r /dev/infiniband", {"device.node": "is gone"}, "limits"),
    Fault(
        "rdma_cm node is a plain file",
        "rm /dev/infiniband/rdma_cm; touch /dev/infiniband/rdma_cm",
        {"device.cm": "not a device"},
        "limits",
    ),
    Fault(
        "rdma_cm node closed to the user", "chmod 660 /dev/infiniband/rdma_cm", {"device.cm": "0660"}, "limits", USER
    ),
    Fault(
        "unit with a closed device policy",
        f"unit DevicePolicy=closed {ROOMY}",
        {"device.node": "DevicePolicy=closed"},
        arguments=UNIT,
    ),
    Fault(
        "unit with a private network",
        f"unit PrivateNetwork=yes {ROOMY}",
        {"device.namespace": "PrivateNetwork=yes"},
        arguments=UNIT,
    ),
    Fault(
        "unit with a broken library on its path",
        f"mkdir /opt/x; echo >/opt/x/libibverbs.so.1; unit Environment=LD_LIBRARY_PATH=/opt/x {ROOMY}",
        {"library.loadable": "LD_LIBRARY_PATH"},
        arguments=UNIT,
    ),
    Fault(
        "libibverbs in the old plugin folder",
        "mkdir -p /usr/local/lib/infiniband; mv $L/libibverbs.so.1* /usr/local/lib/infiniband; ldconfig",
        {"library.loadable": "/usr/local/lib/infiniband"},
        "userspace",
    ),
    Fault(
        "packaged librdmacm cut short",
        "truncate -s 20000 $(realpath $L/librdmacm.so.1)",
        {"library.loadable": "cut short"},
        "userspace",
    ),
    Fault(
        "a folder in the place of a library's link",
        "rm $L/libibverbs.so.1; mkdir $L/libibverbs.so.1",
        {"library.loadable": "is a folder"},
        typed=True,
    ),
    Fault(
        "provider of another driver",
        "cp $P/libsiw-rdmav34.so $P/librxe-rdmav34.so",
        {"provider.loadable": "does not list rxe0"},
        "userspace",
    ),
    Fault(
        "provider readable by root alone",
        "chmod 600 $P/librxe-rdmav34.so",
        {"library.readable": "Only root"},
        "userspace",
    ),
    Fault(
        ".driver file with CRLF",
        r"printf 'driver rxe\r\n' >/etc/libibverbs.d/rxe.driver",
        {"provider.listed": r"rxe\\r"},
        "userspace",
    ),
    Fault(
        ".driver file under /usr/local",
        "mkdir -p /usr/local/etc/libibverbs.d; mv /etc/libibverbs.d/rxe.driver /usr/local/etc/libibverbs.d",
        {"provider.listed": "/usr/local/etc"},
        "userspace",
    ),
    Fault(
        "providers' package purged",
        "dpkg --force-depends -P ibverbs-providers",
        {"provider.loadable": "is missing"},
        "userspace",
    ),
    Fault(
        "low memlock for every login",
        (
            "cd /etc/security/limits.d; rm zzzz-rdmakit.conf; echo '* - memlock 64' >zzz.conf; "
            "runuser -u u -- sh -c 'ulimit -l' | grep -x 64"
        ),
        {"limits.memlock": "zzz.conf"},
        "limits",
    ),
    Fault(
        "low memlock for an expected user's group",
        """echo '@u hard memlock 512' >>/etc/security/limits.conf; expect '{"users": ["u"]}'""",
        {"limits.memlock": "@u hard"},
        "limits",
    ),
    Fault(
        "firewall that drops by policy",
        (
            "nft 'add table inet f; add chain inet f c { type filter hook input priority 0; policy drop; }; add "
            "rule inet f c ct state established,related accept; add rule inet f c iifname { lo, eth0 } accept; "
            "add rule inet f c tcp dport 22 accept'"
        ),
        {"address.firewall": "policy"},
        "network",
    ),
    Fault(
        "firewall that drops outgoing RoCE",
        "drop 'oifname eth1 udp dport 4000-5000' output",
        {"address.firewall": "4791"},
        "network",
    ),
    Fault("multicast dropped", "drop 'ip daddr 224.0.0.0/4'", {"traffic.multicast": "Multicast is dropped by"}),
    Fault(
        "a firewall that lets RoCE in",
        (
            "nft 'add table inet f; add chain inet f c { type filter hook input priority 0; }; "
            "add rule inet f c udp dport { 53, 4791 } accept; add rule inet f c iifname eth1 drop'"
        ),
        mentions="4791 is open",
    ),
    Fault(
        "a header and an old library astray",
        (
            "echo 'int ibv_x;' >/usr/local/include/verbs.h; mkdir /usr/lib/infiniband; "
            "cp $L/librdmacm.so.1 /usr/lib/infiniband/libibcm.so.1"
        ),
        tags="userspace",
        afterwards="test -e /usr/local/include/infiniband/verbs.h -a -e $L/libibcm.so.1",
    ),
    Fault(
        "a link that flapped",
        "ip link set eth1 down; ip link set eth1 up; sleep 3; ip link set eth1 down; ip link set eth1 up; sleep 4",
        mentions="went down",
    ),
    Fault("a healthy user", "true", arguments=USER, mentions="user u"),
    Fault(
        "a healthy, hardened unit",
        (
            "unit User=u ProtectSystem=strict ProtectHome=yes PrivateTmp=yes ProtectKernelModules=yes "
            f"NoNewPrivileges=yes SystemCallFilter=@system-service {ROOMY}"
        ),
        arguments=UNIT,
        mentions="32 MiB registered",
    ),
    Fault(
        "a container with one of two devices",
        (
            f"second 10.9.0.1/24; {TWO_PORTS}; printf '%s\\n' '#!/bin/sh' 'cp -a /dev/infiniband /run/ib; mount -t "
            'tmpfs x /dev/infiniband; cp -a /run/ib/uverbs1 /run/ib/rdma_cm /dev/infiniband; exec "$@"\' >/root/box; chmod +x /root/box'
        ),
        wrapper="unshare -m /root/box",
        mentions="not handed to this container",
    ),
    Fault("no pyverbs", "rm -r /usr/lib/python3/dist-packages/pyverbs", mentions="The probes ran through ctypes"),
    Fault(
        "a waived failure",
        """drop 'udp dport 4791'; expect '{"waivers": [{"check": "address.firewall", "subject": "rxe0:1", "reason": "ticket 7", "expires": "2999-01-01"}]}'""",
        mentions="waived until 2999-01-01: ticket 7",
    ),
]
