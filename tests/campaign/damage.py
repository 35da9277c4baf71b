"""General ways to damage what was traced. Nothing here knows what `check` looks for."""

import random
import re
from dataclasses import dataclass, replace
from posixpath import basename, dirname
from shlex import quote

# Who may be the workload. `node` is a plain `check` by root, while the tools run after an ordinary user's login.
ANYONE, A_LOGIN, THE_USER = ("node", "node", "node", "user", "unit"), ("node", "user"), ("user", "unit")
UNIT, SHELL, BOOT = ("unit",), ("shell",), ("boot",)
_NO_TCP = "touch /opt/no-tcp"  # It leaves the pingpong out, whose own TCP socket is not RDMA.
_PAIRS = 0.12
_MEMLOCK = "the least memlock"


@dataclass(frozen=True)
class Damage:
    layer: str
    script: str  # It does the damage, as root.
    names: tuple  # A finding names the damaged thing if it has one of these words.
    viewpoints: tuple = ANYONE
    policy: str = ""  # The documented policy by which `check` may fail a node on which the tools pass.
    prefix: str = ""  # For `shell`: what both `check` and the tools are started under.


@dataclass(frozen=True)
class Trial:
    viewpoint: str
    damages: tuple


def _append(path, *lines):
    return f"mkdir -p {dirname(path)}; printf '%s\\n' {' '.join(map(quote, lines))} >>{path}"


def _word(rng):
    return rng.choice(("site", "hardening", "tuning", "local", "vendor", "old")) + str(rng.randrange(100))


def _needed(rng, paths):
    """Most of the providers are other devices'. Pick one of those only now and then."""
    spare = [path for path in paths if re.search(r"-rdmav|\.driver", path) and "rxe" not in path]
    return rng.choice(spare if spare and rng.random() < 0.25 else [path for path in paths if path not in spare])


def _names(path):
    stem = basename(path).partition(".so")[0]
    return (f"{stem}.so", f"library {stem} ") if ".so" in path else (basename(path),)


def _spoil(rng, path, sibling):
    """Return a command that changes a file's content. It writes a new file, so that no running program is hit."""
    size = "$(stat -c %s $f)"
    zero = f"dd if=/dev/zero of=$f.new bs=$(({size} / 8 + 1)) count=4 conv=notrunc status=none"
    change = rng.choice(
        (
            ": >$f.new",
            f"head -c $(({size} * {rng.randrange(5, 95)} / 100)) $f >$f.new",
            f"cp $f $f.new; {zero} seek={rng.randrange(3)}",
            "echo '<html>404 Not Found</html>' >$f.new",
            f"cp -L {sibling} $f.new",
        )
    )
    return f"f=$(realpath {path}); {change}; chmod --reference=$f $f.new; mv $f.new $f"


def _displace(rng, path, sibling):
    return rng.choice(
        (
            f"rm -r {path}",
            f"mv {path} /root/",
            f"rm -r {path}; ln -s /opt/gone/{basename(path)} {path}",
            f"rm -r {path}; mkdir {path}",
            f"rm -r {path}; ln -s {sibling} {path}",
        )
    )


def _on_file(rng, layer, path, siblings):
    sibling = rng.choice([other for other in siblings if other != path])
    way = rng.choice(("spoil", "spoil", "spoil", "displace", "displace", "mode", "acl", "cover"))
    if way == "acl":
        return Damage(layer, f"setfacl -m u:u:- $(realpath {path})", _names(path), THE_USER)
    scripts = {
        "spoil": _spoil(rng, path, sibling),
        "displace": _displace(rng, path, sibling),
        "mode": f"chmod {rng.choice(('600', '640', '000', '444'))} {path}",
        "cover": f"mount --bind {rng.choice(('/dev/null', sibling))} {path}",
    }
    return Damage(layer, scripts[way], _names(path))


def _bad_copy(rng, touched, folder):
    """Return a command that puts a library's damaged or outdated copy into a folder, and the copy's path."""
    path = rng.choice([path for path in touched.libraries if "-rdmav" not in path])
    copy = f"{folder}/{basename(path)}"
    outdated = f"sed -i -E 's/rdmav34/rdmav25/g; s/(libnl_3|RDMACM_1)/\\L&/g' {copy}"
    spoilt = rng.choice((outdated, outdated, _spoil(rng, copy, "/usr/lib/x86_64-linux-gnu/libz.so.1"), "true"))
    return f"mkdir -p {folder}; cp -L {path} {copy}; ldconfig; {spoilt}", copy


def library(rng, touched):
    if rng.random() < 0.2:
        script, copy = _bad_copy(rng, touched, "/usr/local/lib")
        return Damage("library", script, (copy,))
    path = _needed(rng, touched.libraries)
    if rng.random() < 0.1:
        script = f"f=$(realpath {path}); mount --bind $f $f; mount -o remount,bind,noexec $f"
        return Damage("mount", script, ("noexec",))
    return _on_file(rng, "provider" if "-rdmav" in path else "library", path, touched.libraries)


def provider_setting(rng, touched):
    path = _needed(rng, touched.settings)
    if rng.random() < 0.5:
        return _on_file(rng, "provider", path, touched.settings)
    edit = rng.choice(
        ("s/$/\\r/", "s/^/#/", "s/.*/\\U&/", "s/ /=/", "s| | /opt/gone/lib|", "s/$/2/", "s/^/  /", "s/ /\\t/")
    )
    return Damage("provider", f"sed -i {quote(edit)} {path}", _names(path))


def folder(rng, touched):
    path = rng.choice(touched.folders)
    option = rng.choice(("nodev", "noexec", "nodev,noexec,nosuid", "ro"))
    return rng.choice(
        (
            Damage("folder", f"chmod {rng.choice(('700', '750', '744', '711'))} {path}", (path,)),
            Damage("folder", f"setfacl -m u:u:- {path}", (path,), THE_USER),
            Damage("folder", f"mv {path} {path}.old", (path,)),
            Damage("folder", f"rm -r {path}; touch {path}", (path,)),
            Damage("mount", f"mount -t tmpfs {_word(rng)} {path}", (f"covers {path}", f"mount {path}")),
            *[Damage("mount", f"mount --bind {path} {path}; mount -o remount,bind,{option} {path}", (f"mount {path}",))]
            * 2,
        )
    )


def device_node(rng, touched):
    path = rng.choice(touched.nodes)
    other = rng.choice([*(node for node in touched.nodes if node != path), "/dev/null"])
    return rng.choice(
        (
            *[Damage("device", _displace(rng, path, other), (path,))] * 2,
            Damage("device", f"rm {path}; touch {path}", (path,)),
            Damage("device", f"rm {path}; mknod -m 666 {path} c {rng.choice(('231 250', '1 5', '10 250'))}", (path,)),
            Damage("device", f"chmod {rng.choice(('600', '644', '660', '000', '777'))} {path}", (path,)),
            Damage("device", f"chgrp disk {path}; chmod 660 {path}", (path,), THE_USER),
            Damage("device", f"setfacl -m u:u:r {path}", (path,), THE_USER),
            Damage("mount", f"mount --bind /dev/null {path}", (path,)),
        )
    )


def absent_file(rng, touched):
    path = rng.choice([*touched.absent, "/etc/ld.so.preload"])
    script, copy = _bad_copy(rng, touched, "/opt/old")
    # A damaged preload would crash every program, and the lab could not ask anything.
    script = script if "rdmav25" in script else f"mkdir -p /opt/old; cp -L {touched.libraries[0]} {copy}"
    return Damage("library", f"{script}; {_append(path, rng.choice((copy, copy, '/opt/gone.so')))}", (path,))


def _in_the_unit(rng, *lines):
    """Return a command that adds settings to the unit, and the file that gets them."""
    path = rng.choice(("/etc/systemd/system/job.service", f"/etc/systemd/system/job.service.d/{_word(rng)}.conf"))
    return f"{_append(path, '[Service]', *lines)}; systemctl daemon-reload", path


def _in_a_profile(rng, touched, line):
    """Return a command that adds a line to what a login shell runs, the file that gets it, and whom it hits."""
    path = rng.choice([path for path in touched.login if "profile" in path and not path.endswith(".sh")])
    if path.endswith(".d"):
        path = f"{path}/{_word(rng)}.sh"
    whom = ("user",) if path.startswith("/home") else A_LOGIN
    if rng.random() < 0.25:
        sourced = f"/opt/{_word(rng)}/env.sh"
        return f"{_append(sourced, line)}; {_append(path, f'. {sourced}')}", sourced, whom
    return _append(path, line), path, whom


def variable(rng, touched):
    name = rng.choice(("LD_LIBRARY_PATH", "LD_LIBRARY_PATH", "LD_LIBRARY_PATH", rng.choice(touched.variables)))
    made, copy = _bad_copy(rng, touched, "/opt/app/lib")
    value = dirname(copy) if name.startswith("LD_") else rng.choice(("1", "/opt/gone", "mlx5"))
    place = rng.choice(("profile", "profile", "pam", "unit", "file", "shell"))
    if place == "shell":
        return Damage("variable", made, (name,), SHELL, prefix=f"env {name}={value}")
    if place == "profile":
        script, path, whom = _in_a_profile(rng, touched, f"export {name}={value}")
    elif place == "pam":
        path, whom = rng.choice([path for path in touched.login if "env" in path]), A_LOGIN
        script = _append(path, f"{name} DEFAULT={value}" if "pam_env" in path else f"{name}={value}")
    elif place == "unit":
        (script, path), whom = _in_the_unit(rng, f"Environment={name}={value}"), UNIT
    else:
        path, whom = f"/etc/default/{_word(rng)}", UNIT
        script = f"{_append(path, f'{name}={value}')}; {_in_the_unit(rng, f'EnvironmentFile={path}')[0]}"
    return Damage("variable", f"{made}; {script}", (path,), whom)


# Each limit's letter for ulimit, and values from far too low to ample. Sizes are in KiB.
_LIMITS = {
    "memlock": ("l", (0, 64, 8192, 16384, 262144)),
    "nofile": ("n", (5, 6, 128)),
    "as": ("v", (30000, 36000, 4000000)),
    "data": ("d", (16000, 28000, 4000000)),
    "stack": ("s", (1024,)),
    "nproc": ("u", (300,)),
    "core": ("c", (0,)),
}


def limit(rng, touched):
    name = rng.choice((*_LIMITS, "memlock", "memlock", "as", "data", "nofile"))
    letter, values = _LIMITS[name]
    value, place = rng.choice(values), rng.choice(("profile", "pam", "unit"))
    if place == "profile":
        script, path, whom = _in_a_profile(rng, touched, f"ulimit {rng.choice(('', '-S '))}-{letter} {value}")
    elif place == "pam":
        domain = rng.choice(("u", "@u", "*"))
        path = f"/etc/security/limits.d/zzzzz{_word(rng)}.conf"
        script = _append(path, f"{domain} {rng.choice(('-', 'soft', 'hard'))} {name} {value}")
        whom = A_LOGIN if domain == "*" else ("user",)
    else:
        suffix = "" if name in ("nofile", "nproc") else "K"
        (script, path), whom = _in_the_unit(rng, f"Limit{name.upper()}={value}{suffix}"), UNIT
    return Damage("limit", script, (path,), whom, _MEMLOCK if name == "memlock" else "")


def cgroup(rng, touched):
    value = rng.choice(
        (
            f"hca_object={rng.randrange(4)}",
            f"hca_object={rng.randrange(4)}",
            "hca_handle=0",
            "hca_object=40",
            "hca_handle=8",
        )
    )
    root, word = "/sys/fs/cgroup", _word(rng)
    enable = f"echo +rdma >{root}/cgroup.subtree_control; echo +rdma >{root}/system.slice/cgroup.subtree_control"
    limited, whom, first = rng.choice(
        (
            (word, SHELL, f"mkdir -p {root}/{word}/step"),
            ("system.slice/job.service", UNIT, "systemctl start job"),
            ("system.slice/ssh.service", A_LOGIN, "true"),
            ("system.slice", ANYONE, "true"),
        )
    )
    script = f"{first}; {enable}; echo 'rxe0 {value}' >{root}/{limited}/rdma.max"
    prefix = f"echo $$ >{root}/{word}/step/cgroup.procs;" if whom == SHELL else ""
    return Damage("cgroup", script, (f"{limited}/rdma.max",), whom, prefix=prefix)


_SWITCHES = (
    *("PrivateDevices", "PrivateNetwork", "PrivateUsers", "PrivateTmp", "PrivateIPC", "ProtectClock", "ProtectHome"),
    *("ProtectKernelTunables", "ProtectKernelModules", "ProtectKernelLogs", "MemoryDenyWriteExecute", "DynamicUser"),
)


def unit_setting(rng, touched):
    file = _needed(rng, [*touched.libraries, *touched.settings, *touched.nodes])
    call = rng.choice([*touched.calls, "ioctl"])
    lines = rng.choice(
        (
            *[[f"{rng.choice(_SWITCHES)}=yes"]] * 3,
            [rng.choice(("DevicePolicy=closed", "DevicePolicy=strict", f"DeviceAllow={rng.choice(touched.nodes)} rw"))],
            [f"InaccessiblePaths={rng.choice((file, rng.choice(touched.folders)))}"],
            [f"TemporaryFileSystem={rng.choice(touched.folders)}"],
            [f"BindReadOnlyPaths=/dev/null:{file}"],
            [f"NoExecPaths={_needed(rng, touched.libraries)}"],
            [f"SystemCallFilter=~{call}", *rng.choice(([], ["SystemCallErrorNumber=EPERM"]))],
            [
                rng.choice(
                    ("RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6", "ProtectSystem=strict", "ProcSubset=pid")
                )
            ],
            [f"MemoryMax={rng.choice(('16M', '28M', '600M'))}"],
        )
    )
    script, _ = _in_the_unit(rng, *lines)
    if lines[0].startswith(("SystemCallFilter", "PrivateNetwork")):
        script += f"; {_NO_TCP}"
    policy = _MEMLOCK if lines == ["PrivateUsers=yes"] else ""
    return Damage("unit", script, (lines[0].partition("=")[0] + "=",), UNIT, policy)


def security_module(rng, touched):
    path, word = _needed(rng, [*touched.libraries, *touched.settings, *touched.nodes]), _word(rng)
    rules = f"file, capability, network, signal, unix, audit deny $(realpath {path}) rwm,"
    profile = f"profile {word} flags=(attach_disconnected) {{ {rules} }}"
    script = f'echo "{profile}" | apparmor_parser -qKr; {_in_the_unit(rng, f"AppArmorProfile={word}")[0]}'
    return Damage("security", script, (word,), UNIT)


def network(rng, touched):
    mtu = rng.choice((rng.randrange(68, 352), rng.randrange(68, 352), rng.randrange(352, 1500), 9000))
    own = "$(ip -o -4 addr show eth1 | awk '{print $4}' | cut -d/ -f1)"
    sysctl = rng.choice(touched.sysctls)
    return rng.choice(
        (
            *[Damage("network", f"ip link set eth1 mtu {mtu}", (f"MTU {mtu}",))] * 2,
            Damage("network", "ip link set eth1 down", ("eth1 is down",)),
            Damage("network", f"ip link set lo down; {_NO_TCP}", ("lo is down",)),
            Damage("network", "ip -4 addr flush dev eth1", ("eth1 lacks",)),
            Damage("network", f"ip route del local {own} table local; {_NO_TCP}", ("local route",)),
            Damage("network", rng.choice(("rdma link delete rxe0", "rdma dev set rxe0 name rxe7")), ("rxe0",)),
            *[Damage("sysctl", f"sysctl -qw {sysctl}={rng.choice((0, 1))}", (sysctl,))] * 2,
        )
    )


def _on_module(rng, touched, name):
    path, conf = touched.modules[name], f"/etc/modprobe.d/{_word(rng)}.conf"
    sibling = rng.choice([other for other in touched.modules.values() if other != path])
    parameter = rng.choice([*touched.parameters[name]] * 3 + ["debug"])
    line = rng.choice(
        (
            *[f"options {name} {parameter}={rng.choice(('maybe', '1', '99999999999', 'on,off'))}"] * 2,
            f"blacklist {name}",
            f"install {name} {rng.choice(('/bin/false', '/bin/true', '/opt/gone/load.sh'))}",
        )
    )
    return rng.choice(
        (
            *[Damage("module", _append(conf, line), (conf,))] * 2,
            Damage("module", _spoil(rng, path, sibling), (basename(path),)),
            Damage("module", rng.choice((f"rm {path}", f"rm {path}; ln -s /opt/gone {path}")), (basename(path),)),
        )
    )


def unloaded_module(rng, touched):
    damage = _on_module(rng, touched, "rdma_ucm")
    return replace(damage, script=f"rmmod rdma_ucm; {damage.script}")


def next_boot(rng, touched):
    word, node = _word(rng), rng.choice(touched.nodes)
    file, unit = rng.choice(touched.boot_files), rng.choice(touched.boot_units)
    rule, drop_in = f"/etc/udev/rules.d/99-{word}.rules", f"/etc/systemd/system/{unit}.d/{word}.conf"
    action = rng.choice(('MODE="0600"', 'MODE:="0644"', 'RUN+="/bin/chmod 600 $devnode"', 'MODE="0666"'))
    setting = rng.choice(
        (
            ("[Unit]", "ConditionPathExists=/opt/gone"),
            ("[Service]", "ExecStart=", "ExecStart=/bin/true"),
            ("[Unit]", "Requires=gone.service"),
        )
    )
    damage = rng.choice(
        (
            *[_on_module(rng, touched, rng.choice(list(touched.modules)))] * 4,
            *[Damage("boot", rng.choice((f"rm {file}", f": >{file}", f"ln -sf /dev/null {file}")), (basename(file),))]
            * 2,
            Damage("boot", f"ln -s /dev/null /etc/systemd/system/{unit}", (unit, unit.partition("@")[0] + "@")),
            Damage("boot", _append(drop_in, *setting), (f"{word}.conf",)),
            Damage("boot", _append(rule, f'KERNEL=="{basename(node)[:6]}*", {action}'), (rule,)),
        )
    )
    return replace(damage, layer="boot", viewpoints=BOOT)


# Each family with its share of the draws. A boot costs as much as three other cases.
FAMILIES = {
    library: 15,
    provider_setting: 7,
    folder: 9,
    device_node: 9,
    absent_file: 3,
    variable: 9,
    limit: 11,
    cgroup: 6,
    unit_setting: 11,
    security_module: 2,
    network: 7,
    unloaded_module: 4,
    next_boot: 8,
}


def trial(seed, number, touched):
    """Return a campaign's case. It depends on nothing but the seed, its number and what was traced."""
    rng = random.Random(f"{seed} {number}")

    def draw():
        return rng.choices(list(FAMILIES), list(FAMILIES.values()))[0](rng, touched)

    first = draw()
    viewpoint = rng.choice(first.viewpoints)
    if rng.random() > _PAIRS or viewpoint == "shell":
        return Trial(viewpoint, (first,))
    return Trial(viewpoint, (first, next(one for one in iter(draw, None) if viewpoint in one.viewpoints)))
