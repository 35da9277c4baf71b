import pytest
from support.nodes import facts, having, infiniband, judge, module, only

from rdmakit.base.frozen import replace
from rdmakit.facts import next_boot
from rdmakit.facts.tree import Tree
from rdmakit.knowledge.drivers import CORE_MODULES
from rdmakit.model.facts import Line, NextBoot, Symbol

STACK = ("ib_core", "mlx5_core", "mlx5_ib", *CORE_MODULES)


def judged(now=None, then=None, **coming):
    def listed(changes, **all_of_them):
        names = dict.fromkeys((*STACK, *(changes or {})))
        return tuple(module(name, **{**all_of_them, **(changes or {}).get(name, {})}) for name in names)

    following = NextBoot("6.12", listed(then, loaded=False), **coming)
    return judge(facts(infiniband(), modules=listed(now), next_boot=following), before_reboot=True)


def test_a_kernel_with_all_the_modules_passes():
    assert "module.next_kernel" in [found.check for found in having(judged(), "pass")]


@pytest.mark.parametrize(
    ("options", "check", "words"),
    [
        ({"then": {"mlx5_ib": {"path": ""}}}, "next_kernel", "lacks mlx5_ib"),
        ({"holders": ("ko2iblnd",)}, "next_kernel", "lacks ko2iblnd"),
        ({"now": {"ib_core": {"out_of_tree": True}}}, "next_kernel", "would boot the distribution's"),
        ({"then": {"mlx5_ib": {"damage": "is empty"}}}, "next_kernel", "damaged"),
        (
            {"symbols": (Symbol("nvidia_peermem", "ib_register_peer_memory_client", "missing"),)},
            "symbols",
            "another ib_core",
        ),
        (
            {"now": {"mlx5_ib": {"blacklists": (Line("/etc/modprobe.d/x.conf", 1, "blacklist mlx5_ib"),)}}},
            "boot",
            "after a reboot",
        ),
    ],
    ids=["no driver", "no Lustre", "DKMS failed", "damaged", "symbols", "blacklisted"],
)
def test_what_would_not_survive_the_reboot_fails(options, check, words):
    failure = only(judged(**options), "fail")
    assert (failure.check, words in failure.cause) == (f"module.{check}", True)


@pytest.mark.parametrize("coming", [None, NextBoot()], ids=["not recorded", "diskless"])
def test_a_next_kernel_that_is_not_known_is_no_pass(coming):
    assert judge(replace(facts(infiniband()), next_boot=coming), before_reboot=True).verdict == "unknown"


@pytest.mark.parametrize("built_in", [True, False], ids=["ib_core built in", "no versions"])
def test_symbols_that_cannot_be_compared_are_no_pass(tmp_path, built_in):
    core, folder = "kernel/ib_core.ko", tmp_path / "lib/modules/6.12"
    whole_elf = b"\x7fELF" + bytes(60)
    for path in (tmp_path / "boot/vmlinuz-6.12", folder / "extra/ko2iblnd.ko", folder / core):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(whole_elf)
    (folder / "modules.builtin").write_text(core * built_in)
    (folder / "modules.dep").write_text("extra/ko2iblnd.ko:" + f" {core}\n{core}:" * (not built_in))
    symbols = next_boot.read(Tree(str(tmp_path)), ["ko2iblnd"], signatures=False).symbols
    assert only(judged(symbols=symbols), "unknown").check == "module.symbols"


def with_the_vendors_stack_gone(packages, **then):
    """The vendor's modules still run, and rdma_ucm, which is not loaded, is the distribution's already."""
    now = {name: {"out_of_tree": True} for name in STACK}
    now["rdma_ucm"] = {"loaded": False, "depends": ("ib_core",)}
    now["mlx_compat"] = {"out_of_tree": True, "path": ""}
    return judged(now, then, vendor_packages=packages)


def test_a_vendors_stack_that_was_uninstalled_only_warns():
    result = with_the_vendors_stack_gone(("nvidia",))
    assert (result.verdict, only(result, "warn").check) == ("ready", "module.next_kernel")
    assert "damaged" in only(with_the_vendors_stack_gone((), mlx5_ib={"damage": "is empty"}), "fail").cause


@pytest.mark.parametrize("packages", [("mlnx-ofed-kernel",), ("openibd",), None])
def test_a_vendors_stack_whose_build_left_no_files_fails(packages):
    assert "module.next_kernel" in [found.check for found in having(with_the_vendors_stack_gone(packages), "fail")]


def test_the_vendors_packages_are_read_from_dkms_and_the_units(tmp_path):
    for path in (
        "boot/vmlinuz-6.12",
        "var/lib/dkms/mok.pub",
        "var/lib/dkms/efa/2/source",
        "lib/systemd/system/openibd.service",
    ):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("x")
    assert next_boot.read(Tree(str(tmp_path)), [], signatures=False).vendor_packages == ("efa", "openibd")
