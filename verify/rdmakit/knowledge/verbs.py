"""The numbers that verbs and the connection manager report, in words."""

from __future__ import annotations

LEAST_ROCE_MTU = 352  # 256 bytes and the headers. Below it, iboe_get_mtu in the kernel finds no path MTU.
# For each library, a call that every program makes, and its symbol version.
FIRST_CALLS = {
    "libibverbs.so.1": ("ibv_open_device", "IBVERBS_1.1"),
    "librdmacm.so.1": ("rdma_create_id", "RDMACM_1.0"),
}
COMPLETION_STATUSES = (
    *("SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR", "WR_FLUSH_ERR", "MW_BIND_ERR"),
    *("BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR", "REM_ACCESS_ERR", "REM_OP_ERR", "RETRY_EXC_ERR"),
    *("RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR", "REM_INV_RD_REQ_ERR", "REM_ABORT_ERR", "INV_EECN_ERR"),
    *("INV_EEC_STATE_ERR", "FATAL_ERR", "RESP_TIMEOUT_ERR", "GENERAL_ERR", "TM_ERR", "TM_RNDV_INCOMPLETE"),
)
CM_EVENTS = (
    *("ADDR_RESOLVED", "ADDR_ERROR", "ROUTE_RESOLVED", "ROUTE_ERROR", "CONNECT_REQUEST", "CONNECT_RESPONSE"),
    *("CONNECT_ERROR", "UNREACHABLE", "REJECTED", "ESTABLISHED", "DISCONNECTED", "DEVICE_REMOVAL"),
    *("MULTICAST_JOIN", "MULTICAST_ERROR", "ADDR_CHANGE", "TIMEWAIT_EXIT"),
)
GRH_BYTES = 40
FULL_MEMBER = 0x8000  # A P_Key's top bit.
NO_QP0 = 0x400  # IsSMDisabled in a port's capability mask.


def completion_name(status: int) -> str:
    """Return a completion status as its constant and number."""
    known = 0 <= status < len(COMPLETION_STATUSES)
    return f"IBV_WC_{COMPLETION_STATUSES[status]} (status {status})" if known else f"status {status}"


def event_name(event: int) -> str:
    """Return a connection manager event as its constant."""
    return f"RDMA_CM_EVENT_{CM_EVENTS[event]}" if 0 <= event < len(CM_EVENTS) else f"event {event}"


def vendor_error(value: int) -> str:
    """Return vendor_err in both bases, since some tools print one and some the other."""
    return f"vendor_err {value:#x} (decimal {value})"
