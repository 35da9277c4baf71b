"""Faults that need real adapters, on made-up facts."""

import pytest
from support.nodes import card, efa, facts, having, infiniband, judge, module, netdev, only, roce

from rdmakit.base.frozen import replace
from rdmakit.model.facts import Line, Manager, Network, PciFunction, PKey

A, B = "0000:01:00.0", "0000:02:00.0"
BLACKLIST = (Line("/etc/modprobe.d/x.conf", 1, "blacklist it"),)
VENDOR = [
    module(name, out_of_tree=True, depends=("mlx_compat",))
    for name in ("mlx_compat", "ib_core", "ib_uverbs", "rdma_cm", "rdma_ucm", "ib_umad")
]
RXE = {"ports": [{"device": "rxe0", "netdev": "eth1"}]}
DOWN = {"state": "DOWN", "phys_state": "Polling"}


def port(**keys):
    return {"ports": [{"device": "mlx5_0", **keys}]}


def on(found, **changes):
    return replace(found, system=replace(found.system, **changes))


def net(*netdevs):
    return Network(netdevs, "eth1")


def alarms(found, expect=None, **options):
    result = judge(found, expect, **options)
    return [(finding.status, finding.check) for finding in result.findings if finding.status in ("fail", "warn")]


def of(name, found, expect=None, **options):
    return next(finding for finding in judge(found, expect, **options).findings if finding.check == name)


def test_soft_roce_in_a_virtual_machine_raises_nothing():
    device = roce("rxe0", "rxe", rate=2.5, width=1, pci=A)
    found = on(facts(device, network=net(netdev(speed=None))), virtual=True)
    assert (alarms(found), alarms(found, RXE), judge(found, RXE).verdict) == ([], [], "ready")


@pytest.mark.parametrize(
    ("function", "state", "words", "tag"),
    [
        (card(A), module("mlx5_ib", loaded=False), "mlx5_ib is not loaded", "drivers"),
        (card(A), module("mlx5_ib", loaded=False, blacklists=BLACKLIST), "blacklisted", "drivers"),
        (card(A), module("mlx5_ib", loaded=False, signed=False), "Secure Boot", ""),
        (card(A, driver=""), module("mlx5_core", loaded=False, path=""), "has no module mlx5_core", ""),
        (card(A, driver=""), module("mlx5_core"), "probe failed", ""),
    ],
)
def test_an_adapter_without_its_driver_is_the_cause_of_the_missing_device(function, state, words, tag):
    for expect in (None, port(), port(pci=A)):
        result = judge(on(facts(modules=[state], pci=(function,)), secure_boot=True), expect)
        failure = only(result, "fail")
        assert (failure.check, words in failure.cause, failure.repair_tag) == ("pci.driver", True, tag)
        assert "device.present" in [finding.check for finding in having(result, "blocked")]


def test_an_adapter_without_a_driver_fails_unless_the_expected_ports_do_without_it():
    found = facts(infiniband(pci=A), pci=(card(A), card(B, driver="")))
    assert (alarms(found), alarms(found, port())) == ([("fail", "pci.driver")], [("warn", "pci.driver")])
    assert alarms(facts(pci=(card(A, driver=""),)), RXE) == [("warn", "pci.driver"), ("fail", "device.present")]


@pytest.mark.parametrize(
    "other",
    [
        card(B),
        card(B, driver="", physical_function=A),
        card(B, driver="vfio-pci", wanted_driver=None),
        card(B, driver="ice", wanted_driver="ice"),
    ],
    ids=["second of a bond", "spare VF", "passed through", "plain network card"],
)
def test_a_function_without_a_device_may_be_no_fault(other):
    modules = [module("mlx5_ib"), module("irdma", loaded=False)]
    assert alarms(facts(roce(pci=A), modules=modules, pci=(card(A), other))) == []


def test_a_software_module_that_cannot_load_or_is_a_dummy_is_the_cause():
    assert alarms(facts(modules=[module("rdma_rxe", loaded=False, path="")]), RXE) == [("fail", "pci.driver")]
    dummy = module("rdma_rxe", out_of_tree=True, depends=("mlx_compat",))
    assert "dummy" in only(judge(facts(modules=[dummy, *VENDOR]), RXE), "fail").cause
    no_rxe = facts(modules=[module("rdma_rxe", loaded=False, path="", at_boot=False)])
    assert alarms(no_rxe, port(netdev="eth1")) == [("fail", "device.present")]


def test_an_adapter_that_is_gone_explains_the_names_that_moved():
    expect = {"ports": [{"device": "mlx5_0", "pci": A}, {"device": "mlx5_1", "pci": B}]}
    assert "dropped off" in only(judge(facts(infiniband(pci=B), pci=(card(B),)), expect), "fail").cause
    swapped = facts(infiniband(pci=B), infiniband("mlx5_1", pci=A), pci=(card(A), card(B)))
    assert alarms(swapped, expect) == [("fail", "pci.driver")] * 2


@pytest.mark.parametrize(
    ("changes", "rate", "status", "words"),
    [
        ({"width": 8}, None, "fail", "trained below"),
        ({"speed": 16.0}, 200, "fail", "trained below"),
        ({"width": 8, "slot_speed": None}, None, "fail", "trained below"),
        ({"width": 8, "slot_width": 8}, None, "pass", ""),
        ({"width": 8, "slot_width": 8}, 200, "pass", ""),
        ({"width": 4, "slot_width": 8}, None, "fail", "trained below"),
        ({"width": 8, "slot_width": None, "slot_speed": None}, None, "warn", "not known"),
        ({"width": 8}, 400, "fail", "cannot carry"),
        ({"speed": 16.0, "slot_speed": 16.0}, 400, "fail", "slot is the limit"),
        ({"width": 4, "max_width": None, "max_speed": None}, 400, "warn", "not known"),
        ({}, 400, "pass", ""),
    ],
)
def test_pcie_fails_below_both_adapter_and_slot_or_below_the_expected_rate(changes, rate, status, words):
    finding = of("pci.link", facts(infiniband(pci=A), pci=(card(A, **changes),)), port(min_rate=rate))
    assert (finding.status, words in finding.cause) == (status, True)


def test_pcie_is_judged_on_the_physical_function_and_not_in_a_virtual_machine():
    found = facts(
        infiniband(pci=B, virtual_function=True), pci=(card(A, width=8), card(B, width=None, physical_function=A))
    )
    assert only(judge(found), "fail").subject == A
    assert (of("pci.link", on(found, virtual=True)).status, judge(on(found, virtual=True)).verdict) == (
        "unknown",
        "ready",
    )


@pytest.mark.parametrize(
    ("bridges", "redirecting", "warns"),
    [(("root", "up", "b"), ("b",), True), (("root", "up", "b"), ("root",), False), (("far", "b"), ("b",), False)],
)
def test_acs_matters_only_between_an_adapter_and_a_gpu_on_one_switch(bridges, redirecting, warns):
    gpu = PciFunction(B, gpu=True, bridges=bridges, redirecting=redirecting)
    found = facts(infiniband(pci=A), pci=(card(A, bridges=("root", "up", "a"), redirecting=()), gpu))
    assert alarms(found) == [("warn", "pci.acs")] * warns


def test_mixed_stacks_are_named():
    assert alarms(on(facts(roce(), modules=VENDOR), verbs_package="2510.0.11-1")) == []
    assert (
        "distribution's libraries" in of("module.stack", on(facts(roce(), modules=VENDOR), verbs_package="44.0")).cause
    )
    assert alarms(facts(roce(), modules=[module("mlx5_core"), *VENDOR])) == [("warn", "module.stack")]
    inbox = module("mlx5_ib", loaded=False, depends=("ib_core", "mlx_compat"))
    assert "mixed" in only(judge(facts(modules=[inbox, *VENDOR], pci=(card(A),))), "fail").cause
    assert alarms(facts(efa(), modules=[module("efa", out_of_tree=True), module("ib_core")])) == []


def test_an_unsigned_module_in_use_matters_under_secure_boot_only():
    found = facts(roce(), modules=[module("mlx5_ib", signed=False)])
    assert (alarms(found), alarms(on(found, secure_boot=True))) == ([], [("warn", "module.signature")])


@pytest.mark.parametrize(
    ("peermem", "kernel", "banner", "provider", "status"),
    [
        (True, "5.4.0", "NVIDIA UNIX x86_64 Kernel Module", "mlx5", "pass"),
        (False, "5.15.0", "NVIDIA UNIX Open Kernel Module", "mlx5", "pass"),
        (False, "5.4.0", "NVIDIA UNIX Open Kernel Module", "mlx5", "fail"),
        (False, "5.15.0", "NVIDIA UNIX x86_64 Kernel Module", "mlx5", "fail"),
        (False, "5.15.0", "NVIDIA UNIX Open Kernel Module", "mlx4", "fail"),
        (None, None, None, "mlx5", "unknown"),
        (False, "4.18.0-553.el8_10.x86_64", "NVIDIA UNIX Open Kernel Module", "mlx5", "unknown"),
    ],
)
def test_gpudirect_needs_peer_memory_or_dma_buf(peermem, kernel, banner, provider, status):
    found = facts(infiniband(provider=provider), modules=[module("nvidia_peermem", loaded=peermem)])
    assert of("module.gpudirect", on(found, kernel=kernel, gpu_driver=banner), {"gpudirect": True}).status == status


def test_a_zero_guid_is_the_cause_of_a_dead_port_but_not_on_efa_or_a_spare_function():
    zero = {"node_guid": "0000:0000:0000:0000", **DOWN}
    assert alarms(facts(infiniband(**zero))) == [("fail", "device.guid")]
    assert alarms(facts(efa(), infiniband(virtual_function=True, **zero))) == []


def test_a_shared_guid_matters_when_it_keeps_a_port_waiting():
    assert alarms(facts(infiniband(pci=A), infiniband("mlx5_1", pci=B))) == []
    assert ("warn", "device.guid") in alarms(facts(infiniband(pci=A), infiniband("mlx5_1", pci=B, state="INIT")))


def test_firmware_is_compared_with_the_expectation_and_within_one_board():
    for expect in (port(firmware="28.42.1000"), {"firmware": {"MT_0000000838": "28.42.1000"}}):
        assert alarms(facts(infiniband()), expect) == [("fail", "device.firmware")]
    assert alarms(facts(infiniband(firmware="2.11.500")), port(firmware="2.11.0500")) == []
    assert only(judge(facts(infiniband(), infiniband("mlx5_1", firmware="28.9.1"))), "warn").subject == "mlx5_1"
    assert alarms(facts(infiniband(), infiniband("mlx5_1", firmware="22.1.1", board_id="MT_2"))) == []


@pytest.mark.parametrize(
    ("devices", "expect", "found"),
    [
        ([infiniband(rate=200.0)], port(min_rate=400), [("fail", "port.rate")]),
        ([infiniband(width=2)], port(min_width=4), [("fail", "port.rate")]),
        ([infiniband(rate=40.0, **DOWN)], port(min_rate=400), [("fail", "port.state")]),
        ([infiniband(rate=100.0, width=1)], None, [("fail", "port.rate")]),
        ([infiniband(rate=100.0, width=1)], port(), [("fail", "port.rate")]),
        ([infiniband(rate=100.0, width=1)], port(min_rate=100), [("fail", "port.rate")]),
        ([infiniband(rate=100.0, width=1, lid=None)], None, [("fail", "port.rate")]),
        ([infiniband(), infiniband("mlx5_1", rate=25.0, width=1, lid=None)], None, [("fail", "port.rate")]),
        ([infiniband(rate=100.0, width=1)], port(min_width=1), []),
        ([infiniband(rate=200.0, width=2)], None, []),
        ([infiniband(rate=25.0, width=1, lid=None)], None, []),
        ([roce(rate=40.0, width=1)], port(min_rate=100, min_width=4), []),
        ([roce(rate=400.0)], port(min_rate=400), [("fail", "port.rate")]),
        ([infiniband(), infiniband("mlx5_1", rate=200.0)], None, [("warn", "port.rate")]),
        ([infiniband(), infiniband("mlx5_1", rate=200.0, board_id="MT_2")], None, []),
    ],
)
def test_rate_and_width(devices, expect, found):
    assert alarms(facts(*devices), expect) == found


def test_the_mtu_is_the_interfaces():
    found = facts(infiniband(netdev="ib0"), network=Network((netdev("ib0", mtu=2044),), "ib0"))
    assert (alarms(found), alarms(found, port(mtu=2044))) == ([], [])
    assert only(judge(facts(roce()), port(mtu=9000)), "fail").commands == ("ip link set dev eth1 mtu 9000",)
    assert alarms(facts(infiniband()), port(mtu=2044)) == [("fail", "port.mtu")]
    assert alarms(facts(infiniband()), port(mtu=2044), captured=True) == []


@pytest.mark.parametrize(
    ("held", "wanted", "status", "words"),
    [
        ([0x7FFF, 0x8001], ["0x8001"], "pass", ""),
        ([0x7FFF, 0x0001], ["0x8001"], "fail", "limited member"),
        ([0xFFFF], ["0x8001"], "fail", "not in partition 0x8001"),
        ([], [], "fail", "no partition"),
        ([0x7FFF], [], "warn", "limited member"),
    ],
)
def test_partitions(held, wanted, status, words):
    keys = tuple(PKey(*entry) for entry in enumerate(held))
    finding = of("port.pkeys", facts(infiniband(pkeys=keys)), port(pkeys=wanted))
    assert (finding.status, words in finding.cause, finding.scope == "fabric") == (status, True, status != "pass")


def test_a_bond_that_lost_a_slave_is_the_cause_of_its_low_rate():
    slaves = netdev("p0", addresses=()), netdev("p1", addresses=(), state="down", speed=None)
    found = facts(roce(), network=net(netdev(slaves=("p0", "p1")), *slaves))
    assert (alarms(found), alarms(found, port(min_rate=200))) == ([("warn", "port.bond")], [("fail", "port.bond")])
    was_up = net(netdev(slaves=("p0", "p1")), slaves[0], replace(slaves[1], received=7))
    assert alarms(replace(found, network=was_up)) == [("fail", "port.bond")]


def test_an_expected_subnet_manager_must_run():
    assert alarms(facts(infiniband(), managers=()), {"subnet_manager": True}) == [("fail", "port.manager_binding")]
    assert alarms(facts(infiniband(), managers=(Manager(7, "opensm"),)), {"subnet_manager": True}) == []


@pytest.mark.parametrize(
    ("first", "later", "status", "words"),
    [
        ({"symbol_error": 900, "req_cqe_error": 5}, {}, "pass", "req_cqe_error 5"),
        ({"link_downed": 255}, {}, "warn", "link_downed 255"),
        ({"symbol_error": 1}, {"symbol_error": 10}, "warn", "grew by 9"),
        ({"symbol_error": 1}, {"symbol_error": 11}, "fail", "grew by 10"),
        ({"symbol_error": 50}, {"symbol_error": 20}, "pass", "reset"),
        ({"port_xmit_discards": 1}, {"port_xmit_discards": 65535}, "pass", "65535"),
    ],
)
def test_counters_are_judged_by_growth_and_saturation(first, later, status, words):
    finding = of("port.counters", facts(infiniband(counters=first, counters_later=later)))
    assert (finding.status, words in finding.observed) == (status, True)


def test_a_baseline_counts_only_for_the_same_adapter_and_boot():
    now, before = facts(infiniband(counters={"link_downed": 30})), infiniband(counters={"link_downed": 0})
    assert alarms(now, baseline=facts(before)) == [("fail", "port.counters")]
    assert alarms(now, baseline=on(facts(before), boot_id="boot-0")) == []
    assert alarms(now, baseline=facts(replace(before, node_guid="1070:fd03:0000:0002"))) == []


def test_an_ipoib_interface_that_is_down_fails_where_its_address_is_needed():
    found = facts(infiniband(netdev="ib0"), network=net(netdev("ib0", up=False, state="down")))
    assert (alarms(found), alarms(found, port(address=True))) == (
        [("warn", "address.ipoib")],
        [("fail", "address.ipoib")],
    )
    bare = replace(found, network=net(netdev("ib0", up=False, addresses=())))
    assert alarms(bare, port(address=True)) == [("fail", "address.ip")]
