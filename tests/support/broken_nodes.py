"""Made-up nodes with faults in every layer. A fault is a function that takes a case, and returns it broken."""

from itertools import combinations

from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.model.expectation import ExpectedInterface, ExpectedPort
from rdmakit.model.facts import (
    OUT_OF_TIME,
    Account,
    FirewallChain,
    Library,
    LimitRule,
    Line,
    LogLine,
    MisplacedFile,
    Netdev,
    Network,
    NextBoot,
    PKey,
    SharedObject,
    Unit,
)
from rdmakit.model.probes import Outcome, Probed, Pyverbs
from rdmakit.model.workload import Workload

from .nodes import LIB, card, facts, infiniband, module, netdev, node_file, roce

SLOTS = ("0000:3b:00.0", "0000:5e:00.0")
BAN = Line("/etc/modprobe.d/site.conf", 3, "install ib_core /bin/false")
BLACKLIST = Line("/etc/modprobe.d/site.conf", 4, "blacklist rdma_ucm")


def healthy():
    """Return a node with one InfiniBand and one RoCE rail, on which traffic has passed."""
    devices = infiniband(pci=SLOTS[0]), roce("mlx5_1", pci=SLOTS[1], uverbs=node_file("uverbs1", "231:193"))
    case = Case(facts(*devices, pci=tuple(map(card, SLOTS))), level="quick", selection=("mlx5_0", "mlx5_1"))
    return replace(case, probed=Probed(Pyverbs("ok", "/usr"), tuple(Outcome("rc", f"mlx5_{n}:1", "ok") for n in "01")))


def _facts(**changes):
    return lambda case: replace(case, facts=replace(case.facts, **changes))


def _case(**changes):
    return lambda case: replace(case, **changes)


def _all(*faults):
    def apply(case):
        for fault in faults:
            case = fault(case)
        return case

    return apply


def _part(name, **changes):
    return lambda case: _facts(**{name: replace(getattr(case.facts, name), **changes)})(case)


def _expect(**changes):
    return lambda case: replace(case, expectation=replace(case.expectation, **changes))


def _modules(*names, **changes):
    return lambda case: _facts(modules=(*(module(name, **changes) for name in names), *case.facts.modules))(case)


def _device(name, port=None, **changes):
    def changed(device):
        return replace(device, ports=tuple(replace(one, **port or {}) for one in device.ports), **changes)

    return lambda case: _facts(devices=tuple(changed(one) if one.name == name else one for one in case.facts.devices))(
        case
    )


def _library(name, *copies):
    def apply(case):
        libraries = tuple(Library(name, copies) if one.name == name else one for one in case.userspace.libraries)
        return _part("userspace", libraries=libraries)(case)

    return apply


def _misplaced(name, file):
    stray = MisplacedFile(f"{LIB}/libibverbs/{file}", "library", f"{LIB}/{file}")
    return _all(_library(name), _part("userspace", strays=(stray,)))


def _provider(**changes):
    def apply(case):
        build = case.userspace.builds[0]
        providers = tuple(replace(provider, **changes) for provider in build.providers)
        return _part("userspace", builds=(replace(build, providers=providers),))(case)

    return apply


def _probe(probe, result, port="mlx5_0:1", **more):
    def apply(case):
        outcomes = (Outcome(probe, port, result, "what the probe said", **more), *case.probed.outcomes)
        distinct = {(one.probe, one.port): one for one in reversed(outcomes)}
        return replace(case, probed=replace(case.probed, outcomes=tuple(distinct.values())))

    return apply


def _pyverbs(state, **more):
    return lambda case: replace(case, probed=replace(case.probed, pyverbs=Pyverbs(state, "what Python said", **more)))


def _untried(case):
    return replace(case, probed=replace(case.probed, outcomes=()))


_PLUGIN = f"{LIB}/libibverbs/libmlx5-rdmav34.so"
_VERBS = f"{LIB}/libibverbs.so.1"
_UNLOADED = {"loaded": False}
_LOW_LIMIT = (LimitRule("*", "-", 64, Line("/etc/security/limits.conf", 1, "* - memlock 64")),)
_RAIL = ExpectedPort("mlx5_1", 1, "Ethernet", mtu=9000, address="10.9.9.9/24", min_rate=200)

FAULTS = {
    "no probe ran": _untried,
    "no rail is named": _case(selection=()),
    "one rail is expected": _all(_case(selection=()), _expect(ports=(ExpectedPort("mlx5_0"),))),
    "a capture": _all(_untried, _case(captured=True, source="root", level="passive")),
    "narrow slots": _facts(pci=tuple(card(slot, width=8) for slot in SLOTS)),
    "an adapter is gone": _expect(ports=(ExpectedPort("mlx5_2", pci="0000:86:00.0"),)),
    "no driver": _all(
        _facts(devices=(), pci=tuple(card(slot, driver="") for slot in SLOTS)),
        _modules("mlx5_core", **_UNLOADED, overrides=(BAN,)),
    ),
    "a driver is not loaded": _all(_facts(devices=()), _modules("mlx5_ib", **_UNLOADED)),
    "a software device is gone": _expect(ports=(ExpectedPort("rxe0", netdev="eth1", software="rxe"),)),
    "a module is blacklisted": _all(_untried, _modules("rdma_ucm", **_UNLOADED, blacklists=(BLACKLIST,))),
    "two interfaces share a subnet": _facts(network=Network((netdev(), netdev("eth2", "10.0.0.2")), "eth1")),
    "one line bans two modules": _all(
        _untried,
        _modules("ib_core", **_UNLOADED, overrides=(BAN,)),
        _modules("ib_uverbs", "rdma_ucm", **_UNLOADED, depends=("ib_core",)),
    ),
    "the kernel lacks two modules": _all(_untried, _modules("ib_uverbs", "rdma_ucm", **_UNLOADED, path="")),
    "two modules are not loaded": _all(
        _expect(modules=("rpcrdma", "ib_iser")), _modules("rpcrdma", "ib_iser", **_UNLOADED)
    ),
    "a damaged module": _modules("rdma_ucm", **_UNLOADED, damage="is empty"),
    "banned after a reboot": _all(_case(before_reboot=True), _modules("ib_uverbs", blacklists=(BAN,))),
    "the next kernel has no modules": _all(_case(before_reboot=True), _facts(next_boot=NextBoot("6.2"))),
    "a driver hangs": _device("mlx5_0", problem="hung for 12 s"),
    "a device was read too late": _device("mlx5_0", problem=OUT_OF_TIME),
    "a section was not read": _facts(problems={"the services": "crashed with no result"}),
    "a zero GUID": _device("mlx5_0", node_guid="0000:0000:0000:0000"),
    "another namespace": _all(_part("system", other_netns=True, exclusive_netns=True), _probe("rc", "unlisted")),
    "a device node is gone": _all(_untried, _device("mlx5_0", uverbs=node_file(found="missing"))),
    "a closed device node": _device("mlx5_1", uverbs=node_file(mode=0o600, user_error="EACCES")),
    "a closed folder": _facts(cm_node=node_file("rdma_cm", "10:122", user_error="EACCES")),
    "no libibverbs": _all(_untried, _library("libibverbs")),
    "a damaged libibverbs": _all(_untried, _library("libibverbs", SharedObject(_VERBS, damage="is empty"))),
    "libibverbs lacks libnl": _library("libibverbs", SharedObject(_VERBS, load_error="libnl-3.so.200: cannot open")),
    "a shadowed librdmacm": _library(
        "librdmacm",
        SharedObject("/usr/local/lib/librdmacm.so.1", damage="is empty"),
        SharedObject(f"{LIB}/librdmacm.so.1"),
    ),
    "no libibumad": _library("libibumad"),
    "a misplaced libibumad": _misplaced("libibumad", "libibumad.so.3"),
    "a misplaced librdmacm": _misplaced("librdmacm", "librdmacm.so.1"),
    "a private plugin": _provider(plugin=SharedObject(_PLUGIN, private=_PLUGIN, load_error="")),
    "no plugin": _all(_untried, _provider(plugin=None)),
    "a damaged plugin": _all(_untried, _provider(plugin=SharedObject(_PLUGIN, damage="is cut short"))),
    "no driver file": _all(_untried, _provider(listed=False)),
    "pyverbs crashes": _all(_untried, _pyverbs("crashed")),
    "pyverbs does not import": _pyverbs("broken"),
    "pyverbs blames the stack": _pyverbs("broken", blames_the_stack=True),
    "a low limit for logins": _part("limits", rules=_LOW_LIMIT),
    "a low limit of our own": _all(_part("limits", own=64, exempt=False), _probe("rc", "failed", errno=12)),
    "a low limit for a unit": _facts(units=(Unit("slurmd.service", True, 64),), accounts=(Account("ann", 1000),)),
    "seen as a unit": _case(workload=Workload("unit", "slurmd.service")),
    "seen as a user": _case(workload=Workload("user", "ann")),
    "no subnet manager": _all(_untried, _device("mlx5_0", {"state": "INIT"})),
    "a dead subnet manager": _all(_case(level="full"), _probe("sminfo", "failed"), _probe("rdma_cm", "failed")),
    "a link is down": _device("mlx5_1", {"state": "DOWN", "phys_state": "Polling"}),
    "one lane": _device("mlx5_0", {"width": 1, "rate": 100.0}),
    "no partition": _all(_untried, _device("mlx5_0", {"pkeys": ()})),
    "a limited member": _device("mlx5_0", {"pkeys": (PKey(0, 0x7FFF),)}),
    "errors grow": _device("mlx5_0", {"counters": {"symbol_error": 1}, "counters_later": {"symbol_error": 90}}),
    "a link flaps": _facts(kernel_log=tuple(LogLine(f"mlx5_0: Link {way}", 60) for way in ("up", "down") * 3)),
    "a bond has lost a link": _facts(
        network=Network((netdev(slaves=("eth2", "eth3")), netdev("eth2"), Netdev("eth3", up=False, state="down")))
    ),
    "an empty GID table": _all(_untried, _device("mlx5_1", {"gids": ()})),
    "a rail is set up wrongly": _expect(ports=(ExpectedPort("mlx5_0", link_layer="Ethernet"), _RAIL)),
    "an interface is set up wrongly": _expect(
        interfaces=(ExpectedInterface("eth1", mtu=9000), ExpectedInterface("ib0", mode="connected"))
    ),
    "a firewall drops RoCE": _all(
        _device("mlx5_1", provider="rxe"),
        _facts(firewall=(FirewallChain("inet filter", "input", hook="input", policy="drop"),)),
    ),
    "traffic fails": _probe("rc", "failed", status=12),
    "a probe hangs": _probe("rc", "hung"),
    "a probe is late": _probe("rc", "late"),
    "nothing can probe": _probe("rc", "untested"),
    "damaged data": _probe("rc", "failed", "mlx5_1:1", failure="damage"),
    "no multicast echo": _probe("multicast", "failed", "mlx5_1:1", failure="no-echo"),
}


def cases(every=1):
    """Yield a name and a case for each fault, and for one in `every` of the pairs of faults."""
    for names in (*combinations(FAULTS, 1), *list(combinations(FAULTS, 2))[::every]):
        yield " and ".join(names), _all(*(FAULTS[name] for name in names))(healthy())
