"""Whatever a file holds, reading it gives a result or a refusal, never another exception."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from support.nodes import facts, judge, roce

from rdmakit.base.errors import InputError
from rdmakit.base.hostlist import expand
from rdmakit.facts import kernel_log, limits, modules, subnet_manager
from rdmakit.facts.loader import Loader
from rdmakit.facts.tree import Tree

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)
WORDS = (
    "blacklist",
    "install",
    "alias",
    "rdma_ucm",
    "off",
    "*",
    "-",
    "@",
    ":",
    "1:",
    "²",
    "memlock",
    "64",
    "guid",
    "0x1",
)
TEXT = st.lists(st.sampled_from((*WORDS, " ", "\n", "\r", "#", "[ 1.5] rdma ")) | st.text(max_size=3), max_size=30).map(
    "".join
)
FILES = (
    "etc/modprobe.d/a.conf",
    "etc/modules",
    "etc/security/limits.conf",
    "etc/opensm/opensm.conf",
    "proc/cmdline",
    "proc/modules",
    "lib/modules/6.1/modules.dep",
    "sos_commands/kernel/dmesg",
    "etc/ld.so.cache",
)


@SEEDED
@given(text=TEXT, prefix=st.sampled_from([b"", b"\xff\xfe", b"glibc-ld.so.cache1.1" + b"\xff" * 40]))
def test_any_configuration_can_be_read_and_judged(tmp_path_factory, text, prefix):
    root = tmp_path_factory.getbasetemp() / "parsers"
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(prefix + text.encode())
    tree = Tree(str(root))
    found = facts(
        roce(),
        modules=modules.read(tree, "6.1", ["rdma_ucm"]),
        limits=limits.read(tree),
        kernel_log=kernel_log.read(tree),
        manager_guids=subnet_manager.configured_guids(tree),
    )
    assert Loader(tree).copies("libibverbs.so.1") == ()
    assert judge(found).findings


@SEEDED
@given(st.text("n1209[],- ²", max_size=12))
def test_any_host_list_is_expanded_or_refused(text):
    with suppress(InputError):
        hosts = expand(text)
        assert expand(",".join(hosts)) == hosts


def test_the_live_kernel_log_keeps_each_kind_of_line_that_matters_and_no_other(monkeypatch):
    kept = [
        *(f"{word} x" for word in ("infiniband", "rdma", "ib_core", "iw_cm", "mlx4", "mlx5", "bnxt_re", "hfi1", "efa")),
        *(f"{word}; x" for word in ("qedr", "siw", "rxe0", "peermem", "Link is Up", "link down", "link down")),
    ]
    records = [f"6,1,1000000,-;{text}\n SUBSYSTEM=infiniband\n" for text in (*kept, "default, zlib_x, a blink of")]
    records.append("30,2,1000000,-;systemd[1]: Started rdma-ndd\n")
    monkeypatch.setattr(kernel_log, "open_log", lambda: None)
    monkeypatch.setattr(kernel_log, "records", lambda _: map(str.encode, records))
    assert [line.text for line in kernel_log.read(Tree())] == kept
