"""The structures and functions of libibverbs and librdmacm that we use, under their names in C.

tests/abi has a C compiler check all of this against the real headers. A field whose name starts with `_` only takes
the room of fields that we do not use.
"""

from __future__ import annotations

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    Union,
    c_char_p,
    c_int,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any


def _record(name: str, fields: dict[str, Any], base: type = Structure) -> Any:
    return type(name, (base,), {"_fields_": list(fields.items())})


def _all(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


# Structures that we allocate. Each has the size that it has in C.

ibv_global_route = _record(
    "ibv_global_route",
    {"dgid": c_uint64 * 2, "flow_label": c_uint32, **_all(c_uint8, "sgid_index hop_limit traffic_class")},
)
ibv_ah_attr = _record(
    "ibv_ah_attr",
    {"grh": ibv_global_route, "dlid": c_uint16, **_all(c_uint8, "sl src_path_bits static_rate is_global port_num")},
)
ibv_qp_cap = _record("ibv_qp_cap", _all(c_uint32, "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data"))
ibv_qp_init_attr = _record(
    "ibv_qp_init_attr",
    {**_all(c_void_p, "qp_context send_cq recv_cq srq"), "cap": ibv_qp_cap, **_all(c_int, "qp_type sq_sig_all")},
)
ibv_qp_attr = _record(
    "ibv_qp_attr",
    {
        **_all(c_int, "qp_state cur_qp_state path_mtu path_mig_state"),
        **_all(c_uint32, "qkey rq_psn sq_psn dest_qp_num qp_access_flags"),
        "cap": ibv_qp_cap,
        **_all(ibv_ah_attr, "ah_attr alt_ah_attr"),
        **_all(c_uint16, "pkey_index alt_pkey_index"),
        **_all(c_uint8, "en_sqd_async_notify sq_draining max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num"),
        **_all(c_uint8, "timeout retry_cnt rnr_retry alt_port_num alt_timeout"),
        "rate_limit": c_uint32,
    },
)
ibv_sge = _record("ibv_sge", {"addr": c_uint64, **_all(c_uint32, "length lkey")})
ibv_recv_wr = _record(
    "ibv_recv_wr", {"wr_id": c_uint64, "next": c_void_p, "sg_list": POINTER(ibv_sge), "num_sge": c_int}
)
_targets = {
    "rdma": _record("rdma", {"remote_addr": c_uint64, "rkey": c_uint32}),
    "atomic": _record("atomic", {**_all(c_uint64, "remote_addr compare_add swap"), "rkey": c_uint32}),
    "ud": _record("ud", {"ah": c_void_p, **_all(c_uint32, "remote_qpn remote_qkey")}),
}
ibv_send_wr = _record(
    "ibv_send_wr",
    {
        "wr_id": c_uint64,
        "next": c_void_p,
        "sg_list": POINTER(ibv_sge),
        **_all(c_int, "num_sge opcode"),
        **_all(c_uint32, "send_flags imm_data"),
        "wr": _record("wr", _targets, Union),
        "_rest": c_uint8 * 56,
    },
)
ibv_wc = _record(
    "ibv_wc",
    {
        "wr_id": c_uint64,
        **_all(c_int, "status opcode"),
        **_all(c_uint32, "vendor_err byte_len"),
        "_rest": c_uint8 * 24,
    },
)
ibv_device_attr = _record(
    "ibv_device_attr",
    {
        "_start": c_uint64 * 18,
        "max_qp_rd_atom": c_int,
        "_reads": c_int * 4,
        "atomic_cap": c_int,
        "_others": c_int * 5,
        "max_mcast_grp": c_int,
        "_rest": c_uint8 * 40,
    },
)
rdma_conn_param = _record(
    "rdma_conn_param",
    {
        "private_data": c_void_p,
        **_all(c_uint8, "private_data_len responder_resources initiator_depth flow_control"),
        **_all(c_uint8, "retry_count rnr_retry_count srq"),
        "qp_num": c_uint32,
    },
)
sockaddr_in = _record(
    "sockaddr_in", {"sin_family": c_uint16, "sin_port": c_uint16, "sin_addr": c_uint32, "sin_zero": c_uint8 * 8}
)
sockaddr_in6 = _record(
    "sockaddr_in6",
    {
        **_all(c_uint16, "sin6_family sin6_port"),
        "sin6_flowinfo": c_uint32,
        "sin6_addr": c_uint32 * 4,
        "sin6_scope_id": c_uint32,
    },
)

# This one grows from release to release, so it has room to spare.
ibv_port_attr = _record(
    "ibv_port_attr",
    {
        **_all(c_int, "state max_mtu active_mtu"),
        "_counts": c_uint16 * 11,
        "lid": c_uint16,
        "_link": c_uint8 * 11,
        "flags": c_uint8,
        "_spare": c_uint8 * 80,
    },
)

# Structures that the libraries allocate, up to the last field that we read.

# verbs.h has ibv_poll_cq, ibv_post_send and ibv_post_recv as inline functions, which call these.
ibv_context_ops = _record(
    "ibv_context_ops",
    {
        "_first": c_void_p * 11,
        "poll_cq": CFUNCTYPE(c_int, c_void_p, c_int, c_void_p),
        "_more": c_void_p * 13,
        **_all(CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p), "post_send post_recv"),
    },
)
ibv_context = _record("ibv_context", {"device": c_void_p, "ops": ibv_context_ops})
ibv_mr = _record(
    "ibv_mr", {**_all(c_void_p, "context pd addr"), "length": c_size_t, **_all(c_uint32, "handle lkey rkey")}
)
ibv_qp = _record(
    "ibv_qp",
    {**_all(c_void_p, "context qp_context pd send_cq recv_cq srq"), **_all(c_uint32, "handle qp_num")},
)
rdma_event_channel = _record("rdma_event_channel", {"fd": c_int})
rdma_cm_id = _record("rdma_cm_id", _all(c_void_p, "verbs channel context qp"))
rdma_ud_param = _record(
    "rdma_ud_param",
    {
        "private_data": c_void_p,
        "private_data_len": c_uint8,
        "ah_attr": ibv_ah_attr,
        **_all(c_uint32, "qp_num qkey"),
    },
)
rdma_cm_event = _record(
    "rdma_cm_event",
    {
        **_all(c_void_p, "id listen_id"),
        **_all(c_int, "event status"),
        "param": _record("param", {"ud": rdma_ud_param}, Union),
    },
)

# Library -> function -> its result, then its arguments.
FUNCTIONS: dict[str, dict[str, tuple[Any, ...]]] = {
    "libibverbs.so.1": {
        "ibv_get_device_list": (POINTER(c_void_p), c_void_p),
        "ibv_get_device_name": (c_char_p, c_void_p),
        "ibv_open_device": (c_void_p, c_void_p),
        "ibv_query_device": (c_int, c_void_p, c_void_p),
        "ibv_query_port": (c_int, c_void_p, c_uint8, c_void_p),
        "ibv_alloc_pd": (c_void_p, c_void_p),
        "ibv_reg_mr": (c_void_p, c_void_p, c_void_p, c_size_t, c_int),
        "ibv_dereg_mr": (c_int, c_void_p),
        "ibv_create_cq": (c_void_p, c_void_p, c_int, c_void_p, c_void_p, c_int),
        "ibv_create_qp": (c_void_p, c_void_p, c_void_p),
        "ibv_modify_qp": (c_int, c_void_p, c_void_p, c_int),
        "ibv_create_ah": (c_void_p, c_void_p, c_void_p),
    },
    "librdmacm.so.1": {
        "rdma_create_event_channel": (c_void_p,),
        "rdma_get_cm_event": (c_int, c_void_p, c_void_p),
        "rdma_ack_cm_event": (c_int, c_void_p),
        "rdma_create_id": (c_int, c_void_p, c_void_p, c_void_p, c_int),
        "rdma_bind_addr": (c_int, c_void_p, c_void_p),
        "rdma_listen": (c_int, c_void_p, c_int),
        "rdma_resolve_addr": (c_int, c_void_p, c_void_p, c_void_p, c_int),
        "rdma_resolve_route": (c_int, c_void_p, c_int),
        "rdma_create_qp": (c_int, c_void_p, c_void_p, c_void_p),
        "rdma_connect": (c_int, c_void_p, c_void_p),
        "rdma_accept": (c_int, c_void_p, c_void_p),
        "rdma_join_multicast": (c_int, c_void_p, c_void_p, c_void_p),
        "rdma_leave_multicast": (c_int, c_void_p, c_void_p),
    },
}
