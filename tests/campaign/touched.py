"""What the stock tools touch when they work, what a login reads, and what a boot needs, as traced in a guest."""

import re
from dataclasses import dataclass

from . import oracle

_BARE = "sh -c 'sleep 0 & wait; /usr/bin/python3 -c pass; /bin/ls /'"
_NAMES_RDMA = "rdma|rxe|ib_uverbs|infiniband|eth1"


@dataclass
class Touched:
    libraries: list  # Those that the tools load, and a bare system does not.
    settings: list  # The other files that they read.
    folders: list
    nodes: list
    absent: list  # Files that they look for in vain.
    calls: list  # The system calls that only they make.
    variables: list  # The names that their libraries ask getenv for.
    login: list  # The files and folders that a login reads.
    modules: dict  # Each module in use, with its file.
    parameters: dict  # Each module's parameters.
    boot_files: list
    boot_units: list
    sysctls: list


def _trace(lab, node, command):
    text = lab.sh(node, f"strace -ff -qq -o /run/trace {command} >/dev/null 2>&1; cat /run/trace.*; rm /run/trace.*")
    paths = re.findall(r'(?m)^(?:openat|access|newfstatat)\((?:AT_FDCWD, )?"(/[^"]*)".* = (-?\d+)', text)
    found = {path for path, code in paths if code != "-1"}
    return found, {path for path, _ in paths} - found, set(re.findall(r"(?m)^(\w+)\(", text))


def _words(lab, node, script):
    return sorted(set(lab.sh(node, script).split()))


def trace(lab, node):
    tools, absent, calls = _trace(lab, node, f"sh {oracle.PATH}")
    bare, _, bare_calls = _trace(lab, node, _BARE)
    login, _, _ = _trace(lab, node, "su -l u -c true")
    own = [path for path in tools - bare - login if not re.search(r"/\.\.?$|^/(opt|proc|usr/s?bin|root)\b", path)]
    kinds = dict(line.split("\t") for line in lab.sh(node, f"stat -Lc '%n\t%F' {' '.join(own)}").splitlines())
    files = sorted(
        path for path, kind in kinds.items() if kind == "regular file" and path.startswith(("/etc", "/usr", "/lib"))
    )
    libraries = [re.sub("^/lib", "/usr/lib", path) for path in files if ".so" in path]
    nodes = sorted(path for path, kind in kinds.items() if kind == "character special file" and "infiniband" in path)
    chain = "for name in rdma_rxe rdma_ucm; do modprobe --show-depends $name; done | awk '$1 == \"insmod\" {print $2}'"
    modules = {path.rpartition("/")[2].removesuffix(".ko"): path for path in _words(lab, node, chain)}
    asked = (
        f"grep -ahoE '(RDMAV|IBV|SYSFS|VERBS)_(DRIVERS|PATH|[A-Z]+_SAFE|SHOW_[A-Z]+|LOG_[A-Z]+)' {' '.join(libraries)}"
    )
    folders = "/etc/modules-load.d /etc/udev/rules.d /etc/systemd/network /etc/systemd/system /etc/rdma"
    sysctls = (
        "sysctl -aN -r 'conf.eth1.(.*arp.*|rp_filter|accept_local|disable_ipv6)|net.rdma|ip_nonlocal_bind|igmp_max'"
    )
    started = "journalctl -b -F UNIT | grep -E '^(rdma.*|systemd-modules-load)[.]service$'"
    return Touched(
        libraries=libraries,
        settings=[path for path in files if ".so" not in path and "ibverbs" in path],
        folders=sorted(
            {
                path.rpartition("/")[0]
                for path in (*libraries, *files, *nodes)
                if re.search("verbs|infiniband", path.rpartition("/")[0]) and not path.startswith("/lib")
            }
        ),
        nodes=nodes,
        absent=sorted(path for path in absent if path.startswith(("/etc", "/run"))),
        calls=sorted(calls - bare_calls),
        variables=_words(lab, node, asked),
        login=sorted(
            path for path in login if re.search(r"^/(etc|home)/.*(profile|environment|limits|pam_env).*(?<!/)$", path)
        ),
        modules=modules,
        parameters={name: _words(lab, node, f"modinfo -F parm {name} | cut -d: -f1") for name in modules},
        boot_files=[*_words(lab, node, f"grep -rlE '{_NAMES_RDMA}' {folders}"), "/usr/bin/rdma"],
        boot_units=_words(lab, node, started),
        sysctls=_words(lab, node, sysctls),
    )
