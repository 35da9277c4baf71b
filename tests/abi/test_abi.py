"""The ctypes binding against rdma-core's real headers: a C program asserts each size, offset, constant and prototype.

x86-64 and arm64 both align every type that the binding uses to its size, so ctypes lays it out alike on the two.
"""

import ctypes
import os
from pathlib import Path

import pytest
from support import debian
from support.lab import run

from rdmakit.knowledge.verbs import CM_EVENTS, COMPLETION_STATUSES, GRH_BYTES
from rdmakit.probes.verbs import abi, constants

COMPOUND = (ctypes.Structure, ctypes.Union)
STRUCTURES = {
    name: kind
    for name, kind in vars(abi).items()
    if isinstance(kind, type) and issubclass(kind, COMPOUND) and kind not in COMPOUND
}
# The libraries allocate these, so only the offsets matter. Of a structure that grows, ours must not be the smaller.
STARTS = {"ibv_context", "ibv_context_ops", "ibv_mr", "ibv_qp", "rdma_cm_id", "rdma_cm_event"}
GROWING = {"ibv_port_attr"}
C_TYPES = {ctypes.c_int: "int", ctypes.c_uint8: "uint8_t", ctypes.c_size_t: "size_t"}
HEADERS = ("stddef.h", "netinet/in.h", "infiniband/verbs.h", "rdma/rdma_cma.h")
HOST = f"{os.uname().machine}-linux-gnu-gcc"
OTHER = {"x86_64": "aarch64-linux-gnu-gcc", "aarch64": "x86_64-linux-gnu-gcc"}[os.uname().machine]


def fields(kind, path="", start=0):
    for name, field in kind._fields_:
        if not name.startswith("_"):
            offset = start + getattr(kind, name).offset
            yield path + name, offset, field
            if issubclass(field, COMPOUND):
                yield from fields(field, f"{path}{name}.", offset)


def cast(name, result, *arguments):
    """gcc's -Wcast-function-type takes all pointers for alike, and compares the rest."""
    words = [C_TYPES.get(kind, "void *") for kind in (result, *arguments)]
    return f"(void) ({words[0]} (*)({', '.join(words[1:]) or 'void'})) {name};"


def claims():
    for name, kind in STRUCTURES.items():
        if name not in STARTS:
            yield f"sizeof(struct {name}) {'<=' if name in GROWING else '=='} {ctypes.sizeof(kind)}"
            yield f"_Alignof(struct {name}) <= {max(ctypes.alignment(kind), 8 if name in GROWING else 1)}"
        for path, offset, field in fields(kind):
            yield f"offsetof(struct {name}, {path}) == {offset}"
            if not issubclass(field, COMPOUND):
                yield f"sizeof(((struct {name} *) 0)->{path}) == {ctypes.sizeof(field)}"
    yield from (f"{name} == {value}" for name, value in vars(constants).items() if name.isupper())
    yield from (f"RDMA_CM_EVENT_{name} == {number}" for number, name in enumerate(CM_EVENTS))
    yield from (f"IBV_WC_{name} == {number}" for number, name in enumerate(COMPLETION_STATUSES))
    yield from (f"128 << IBV_MTU_{mtu} == {mtu}" for mtu in (256, 512, 1024, 2048, 4096))
    yield f"sizeof(struct ibv_grh) == {GRH_BYTES}"


def casts():
    for functions in abi.FUNCTIONS.values():
        yield from (cast(name, *types) for name, types in functions.items())
    for name, _, field in fields(abi.ibv_context_ops):
        yield cast(f"ops.{name}", field._restype_, *field._argtypes_)


def compile_against(headers, compiler, claimed, called):
    program = [
        *(f"#include <{name}>" for name in HEADERS),
        *(f'_Static_assert({claim}, "{claim}");' for claim in claimed),
        "void prototypes(struct ibv_context_ops ops) {",
        *called,
        "}",
    ]
    options = ("-c", "-o", os.devnull, "-Werror=cast-function-type", "-I", headers, "-x", "c", "-")
    return run(compiler, *options, stdin="\n".join(program))


@pytest.fixture(
    scope="module", params=["bookworm", *(pytest.param(suite, marks=pytest.mark.slow) for suite in ("bullseye", "sid"))]
)
def headers(request, tmp_path_factory):
    """RDMAKIT_TEST_HEADERS names a folder with other headers to check."""
    if other := os.environ.get("RDMAKIT_TEST_HEADERS"):
        return Path(other)
    folder = tmp_path_factory.mktemp(request.param)
    return debian.unpack(folder, request.param, "libibverbs-dev", "librdmacm-dev") / "usr/include"


@pytest.mark.parametrize("compiler", [HOST, pytest.param(OTHER, marks=pytest.mark.slow)])
def test_the_binding_agrees_with_the_headers(headers, compiler):
    done = compile_against(headers, compiler, claims(), casts())
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("claimed", "called"),
    [
        (["offsetof(struct ibv_wc, status) == 12"], []),
        ([], [cast("ibv_reg_mr", *[ctypes.c_void_p] * 3, ctypes.c_int, ctypes.c_int)]),
        ([], [cast("rdma_listen", ctypes.c_int, ctypes.c_void_p)]),
    ],
    ids=["an offset", "an argument's size", "a missing argument"],
)
def test_a_mistake_would_be_found(headers, claimed, called):
    assert compile_against(headers, HOST, claimed, called).returncode != 0
