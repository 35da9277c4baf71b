"""A captured tree may lack anything and hold anything."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.captures import ZERO_GID, adapter, change, check, named, node, run, write

from rdmakit.facts import devices, ibstat, lspci, network, pci, system
from rdmakit.facts.tree import Tree
from rdmakit.model.facts import PKey

FILES = [name for name, content in {**adapter(0), **adapter(1, "Ethernet")}.items() if isinstance(content, str)]
PORT = "sys/class/infiniband/mlx5_0/ports/1"
LSPCI = """\
00:01.0 PCI bridge [0604]: Root port [8086:0001]
\tBus: primary=00, secondary=01, subordinate=04, sec-latency=0
\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16
\t\tACSCtl:\tSrcValid+ TransBlk- ReqRedir+
01:00.0 PCI bridge [0604]: Switch [1000:0001]
\tBus: primary=01, secondary=02, subordinate=04, sec-latency=0
\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16
02:00.0 PCI bridge [0604]: Switch [1000:0001]
\tBus: primary=02, secondary=03, subordinate=03, sec-latency=0
\t\tLnkCap:\tPort #0, Speed 16GT/s, Width x16
\t\tACSCtl:\tSrcValid+ TransBlk- ReqRedir+
02:01.0 PCI bridge [0604]: Switch [1000:0001]
\tBus: primary=02, secondary=04, subordinate=04, sec-latency=0
\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16
03:00.0 Infiniband controller [0207]: Adapter [15b3:1021]
\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16
\t\tLnkSta:\tSpeed 16GT/s (downgraded), Width x16
\tKernel driver in use: mlx5_core
04:00.0 3D controller [0302]: GPU [10de:2330]
"""
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    """Return a node, and the arguments that check it against its own expectation."""
    folder = tmp_path_factory.mktemp("good")
    root = node(folder / "root")
    assert run("expect", "--root", root, "--output", folder / "expect.json")[0] == 0
    return root, ("--root", root, "--expect", folder / "expect.json")


def with_content(good, name, content):
    path = good[0] / name.lstrip("/")
    before = path.read_bytes()
    path.unlink()
    try:
        path.mkdir() if content is None else path.write_bytes(content)  # Even root cannot read a folder.
        return check(*good[1])
    finally:
        if content is None:
            path.rmdir()
        path.write_bytes(before)


@pytest.mark.parametrize(
    "content", [None, b"", b"\xff\x00\xfe", b"N/A\n"], ids=["unreadable", "empty", "binary", "text"]
)
def test_one_bad_file_costs_one_value(good, content):
    healthy = named(check(*good[1]), "pass")
    for name in FILES:
        if content == b"N/A\n" and name.endswith("ndevs/1"):
            continue  # Any text is a value there.
        findings = with_content(good, name, content)
        assert named(findings, "fail", "warn") == set(), name
        assert len(healthy - named(findings, "pass")) <= 4, name


@settings(SEEDED, max_examples=60)
@given(
    st.sampled_from(FILES),
    st.binary(max_size=20)
    | st.from_regex(r"(0x|-|4: )?[0-9]{1,30}( GT/s| Gb/sec \(0X\))?", fullmatch=True).map(str.encode),
)
def test_any_content_gives_findings(good, name, content):
    assert with_content(good, name, content)


@SEEDED
@given(st.lists(st.sampled_from([*LSPCI.splitlines(), "CA 'a'", "Port 1:", "Rate: x", "Node GUID:"]) | st.text()))
def test_any_command_output_parses(lines):
    assert isinstance(lspci.parse("\n".join(lines)), list)
    assert isinstance(ibstat.as_sysfs("\n".join(lines)), dict)


@pytest.mark.parametrize("kind", ["fifo", "loop", "long", "absolute", "relative"])
def test_a_fifo_or_a_link_that_leads_nowhere_or_outside_is_unreadable(tmp_path, kind):
    root, outside = node(tmp_path / "root"), tmp_path / "outside"
    outside.write_text("1: DOWN\n")
    state = (root / PORT / "state").resolve()
    state.unlink()
    targets = {
        "loop": "state",
        "long": "a/" * 2000,
        "absolute": outside,
        "relative": os.path.relpath(outside, state.parent),
    }
    os.mkfifo(state) if kind == "fifo" else state.symlink_to(targets[kind])
    findings = check("--root", root)
    assert ("port.state", "mlx5_0:1") in named(findings, "unknown")
    assert named(findings, "fail", "warn") == set()


@pytest.mark.parametrize("folder", ["sys/class", "sys/bus/pci/devices", "sos_commands", "proc"])
def test_an_empty_capture_fails_nothing(tmp_path, good, folder):
    (tmp_path / folder).mkdir(parents=True)
    assert named(check("--root", tmp_path, *good[1][2:]), "fail", "warn") == set()


def test_a_sosreport_gives_links_acs_and_kernel_from_its_commands(tmp_path):
    write(tmp_path, {"sos_commands/pci/lspci_-nnvv": LSPCI, "sos_commands/kernel/uname_-a": "Linux n7 5.14.0 #1 SMP"})
    warnings = {found["check"]: found for found in check("--root", tmp_path) if found["status"] == "warn"}
    assert ("pci.link", "0000:03:00.0") in named(check("--root", tmp_path), "pass")  # The slot is the limit.
    assert warnings["pci.acs"]["observed"].endswith("on 0000:02:00.0")
    found = system.read(Tree(str(tmp_path)))
    assert (found.host, found.kernel) == ("n7", "5.14.0")


def test_sysfs_comes_before_ibstat(tmp_path):
    text = "CA 'mlx5_0'\n\tPort 1:\n\t\tState: Down\nCA 'mlx5_7'\n\tPort 1:\n\t\tState: Initializing\n"
    findings = check("--root", write(node(tmp_path), {"sos_commands/infiniband/ibstat": text}))
    assert named(findings, "fail", "warn") == {("port.state", "mlx5_7:1")}


@pytest.mark.parametrize(
    ("event", "driver"), [("", None), ("PCI_SLOT_NAME=x\n", ""), ("DRIVER=mlx5_core\n", "mlx5_core")]
)
def test_a_lost_driver_link_is_not_an_unbound_adapter(tmp_path, event, driver):
    files = {name: content for name, content in adapter().items() if not name.endswith("/driver")}
    write(tmp_path, files)
    write(tmp_path, {"sys/bus/pci/devices/0000:01:00.0/uevent": event})
    assert pci.read(Tree(str(tmp_path)), None)[0].driver == driver


def test_the_link_of_a_card_with_its_own_switch_is_the_one_in_the_slot(tmp_path):
    slot = "/sys/devices/pci0000:00/0000:00:01.0"
    inner = f"{slot}/0000:a1:00.0/0000:a2:00.0"
    for name, content in adapter().items():
        target = Path(os.path.normpath(Path(name).parent / content)) if isinstance(content, Path) else None
        moved = Path(str(target).replace(slot, inner)) if target else content
        write(tmp_path, {name.replace(slot, inner): moved})
    link = {"max_link_speed": "32.0 GT/s PCIe", "current_link_speed": "32.0 GT/s PCIe", "max_link_width": "16"}
    write(tmp_path / slot[1:], link)
    for width, failures in (("16", set()), ("4", {("pci.link", "0000:01:00.0")})):
        write(tmp_path / slot[1:] / "0000:a1:00.0", {**link, "vendor": "0x15b3", "current_link_width": width})
        assert named(check("--root", tmp_path), "fail") == failures


@pytest.mark.parametrize(
    ("uplink", "failures"),
    [("Width x4 (downgraded)", {("pci.link", "0000:03:00.0")}), ("Width x16", set())],
)
def test_a_switch_on_the_board_fails_its_adapters_if_its_uplink_trained_too_low(tmp_path, uplink, failures):
    head = "01:00.0 PCI bridge [0604]: Switch [1000:0001]"
    text = LSPCI.replace(head, f"{head}\n\t\tLnkSta:\tSpeed 32GT/s, {uplink}")
    findings = check("--root", write(tmp_path, {"sos_commands/pci/lspci_-nnvv": text}))
    assert named(findings, "fail") == failures
    assert all("switch 0000:01:00.0" in found["observed"] for found in findings if found["status"] == "fail")


@pytest.mark.parametrize(("most", "link_at"), [("16", "0000:a1:00.0"), ("4", None)], ids=["degraded", "by design"])
def test_the_narrowest_link_is_sought_through_two_switches(tmp_path, most, link_at):
    speeds = {"max_link_speed": "32.0 GT/s PCIe", "current_link_speed": "32.0 GT/s PCIe"}
    folder = tmp_path / "sys/devices/pci0000:00"
    for bus in ("00", "a1", "a2", "a3", "a4", "a5"):
        folder = write(folder / f"0000:{bus}:00.0", {**speeds, "max_link_width": "16", "current_link_width": "16"})
        if bus == "a1":
            write(folder, {"max_link_width": most, "current_link_width": "4"})
    write(tmp_path, {"sys/class/infiniband/mlx5_0/device": Path("/", folder.relative_to(tmp_path))})
    assert pci.read(Tree(str(tmp_path)), None)[0].link_at == link_at


def test_lspci_shows_the_link_of_a_card_with_its_own_switch(tmp_path):
    edge = "01:00.0 PCI bridge [0604]: Switch [15b3:1979]\n\t\tLnkSta:\tSpeed 32GT/s, Width x4 (downgraded)"
    write(
        tmp_path, {"sos_commands/pci/lspci_-nnvv": LSPCI.replace("01:00.0 PCI bridge [0604]: Switch [1000:0001]", edge)}
    )
    assert named(check("--root", tmp_path), "fail") == {("pci.link", "0000:03:00.0")}


@pytest.mark.parametrize(("product", "virtual"), [("c7gn.16xlarge", True), ("c7gn.metal", False)])
def test_an_arm_virtual_machine_is_known_by_its_firmware(tmp_path, product, virtual):
    dmi = {"sys/class/dmi/id/sys_vendor": "Amazon EC2", "sys/class/dmi/id/product_name": product}
    assert system.read(Tree(str(write(tmp_path, {**dmi, "proc/cpuinfo": "Features\t: fp asimd"})))).virtual is virtual


@pytest.mark.parametrize(
    ("files", "virtual"),
    [
        ({"sys/class/dmi/id/product_name": "OpenStack Nova"}, True),
        ({"sys/firmware/devicetree/base/hypervisor/compatible": "xen,xen"}, True),
        ({"sys/firmware/dmi/entries/0-0/raw": b"\0\x18" + bytes(17) + b"\x10"}, True),
        (
            {
                "sys/firmware/dmi/entries/0-0/raw": b"\0\x18" + bytes(18),
                "sys/class/dmi/id/product_name": "Google Compute Engine",
            },
            False,
        ),
        ({"sys/class/dmi/id/sys_vendor": "NVIDIA"}, False),
    ],
)
def test_other_hypervisors_on_arm_are_known_too(tmp_path, files, virtual):
    assert system.read(Tree(str(write(tmp_path, {**files, "proc/cpuinfo": "Features\t: fp asimd"})))).virtual is virtual


def read_port(root, name, **options):
    *_, device = devices.read(Tree(str(root)), name, counters=True, **options)
    return device.ports[0]


def test_a_gid_behind_a_long_gap_is_found(tmp_path):
    empty = {f"gids/{index}": ZERO_GID for index in range(256)}
    own = {"gids/200": "0000:0000:0000:0000:0000:ffff:0a00:0009", "gid_attrs/ndevs/200": "net1"}
    port = read_port(change(node(tmp_path), 1, {**empty, **own}), "mlx5_1")
    assert ([gid.index for gid in port.gids], port.netdev) == ([200], "net1")


@pytest.mark.parametrize(
    ("sought", "count", "partial"), [(None, 3, False), ((), 2, True), ((2,), 3, True), ((0x8009,), 3, False)]
)
def test_a_brief_reading_of_p_keys_ends_at_a_full_member_and_the_expected_keys(tmp_path, sought, count, partial):
    keys = (PKey(0, 0x7FFF), PKey(1, 0x8001), PKey(90, 2))
    table = {f"pkeys/{index}": "0x0000" for index in range(128)} | {f"pkeys/{key.index}": key.value for key in keys}
    port = read_port(change(node(tmp_path), 0, table), "mlx5_0", pkeys_sought=sought)
    assert (port.pkeys, port.pkeys_partial) == (keys[:count], partial)


def test_a_bad_ethernet_cable_shows_in_the_errors_of_its_interface(tmp_path):
    root, errors = node(tmp_path / "node"), "../../device/net/eth1/statistics/rx_crc_errors"
    assert "physical errors on mlx5_1:1" in run("check", "--root", root, "--device", "mlx5_1")[1]
    run("snapshot", "--root", change(root, 1, {errors: 5}), "--output", tmp_path / "before.json")
    assert "physical errors on" not in run("check", "--root", root, "--device", "mlx5_1")[1]
    change(root, 1, {errors: 50})
    findings = check("--root", root, "--device", "mlx5_1", "--baseline", tmp_path / "before.json")
    assert named(findings, "fail") == {("port.counters", "mlx5_1:1")}


@pytest.mark.parametrize(
    ("driver", "listed", "provider"),
    [
        ("i40e", ["i40iw"], "i40iw"),
        ("i40e", ["i40iw", "irdma"], "irdma"),
        ("i40e", [], "irdma"),
        ("ice", ["i40iw"], "irdma"),
    ],
)
def test_an_x722_takes_the_provider_that_its_rdma_core_has(tmp_path, driver, listed, provider):
    files = {f"etc/libibverbs.d/{name}.driver": f"driver {name}" for name in listed}
    write(tmp_path, {**files, "sys/class/infiniband/x/device/driver": Path(f"../{driver}")})
    assert devices.provider_of(Tree(str(tmp_path)), "x") == provider


def test_overflows_of_the_neighbour_table_are_added_up_over_the_processors(tmp_path):
    rows = "entries  allocs   table_fulls\n00000002 00000001 0000000a\n00000002 00000001 00000001\n"
    assert network.read(Tree(str(write(tmp_path, {"proc/net/stat/arp_cache": rows})))).neighbour_overflows == 11


def test_irdma_shows_its_traffic_in_counters_of_its_own(tmp_path):
    root = change(node(tmp_path), 1, {"hw_counters/ip4InOctets": 10**9})
    driver = root / "sys/class/infiniband/mlx5_1/device/driver"
    driver.unlink()
    driver.symlink_to("ice")
    assert read_port(root, "mlx5_1").counters["ip4InOctets"] == 10**9
