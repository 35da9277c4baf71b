"""The interface, through calls into the node's own libibverbs and librdmacm. It needs nothing but those and Python."""

from __future__ import annotations

import _socket  # `socket` adds nothing that is needed here, and is slow to import.
import ctypes
import mmap
import os
from ctypes import byref, c_void_p
from functools import cache
from itertools import count, takewhile
from typing import Any

from ...base.linking import open_library
from ...knowledge.verbs import FIRST_CALLS
from ...model.addressing import QKEY, Handle, Path
from . import abi, interface
from . import constants as c
from .interface import Abilities, Capacity, Completion, PortState, Post, Remote, Span

# For each type of queue pair, the attributes that the steps to INIT, RTR and RTS must carry: see ibv_modify_qp(3).
_PORT = c.IBV_QP_PKEY_INDEX | c.IBV_QP_PORT
_PEER = c.IBV_QP_AV | c.IBV_QP_PATH_MTU | c.IBV_QP_DEST_QPN | c.IBV_QP_RQ_PSN
_RETRIES = c.IBV_QP_TIMEOUT | c.IBV_QP_RETRY_CNT | c.IBV_QP_RNR_RETRY
_MASKS = {
    c.IBV_QPT_RC: (
        _PORT | c.IBV_QP_ACCESS_FLAGS,
        _PEER | c.IBV_QP_MAX_DEST_RD_ATOMIC | c.IBV_QP_MIN_RNR_TIMER,
        c.IBV_QP_SQ_PSN | _RETRIES | c.IBV_QP_MAX_QP_RD_ATOMIC,
    ),
    c.IBV_QPT_UC: (_PORT | c.IBV_QP_ACCESS_FLAGS, _PEER, c.IBV_QP_SQ_PSN),
    c.IBV_QPT_UD: (_PORT | c.IBV_QP_QKEY, 0, c.IBV_QP_SQ_PSN),
}
_STATES = (c.IBV_QPS_INIT, c.IBV_QPS_RTR, c.IBV_QPS_RTS)

_kept: list[object] = []  # The device may use this memory for as long as it is registered.


@cache
def _library(soname: str) -> ctypes.CDLL:
    """In a program these libraries' symbols are global, and a provider binds to them before its own."""
    return open_library(soname, *FIRST_CALLS[soname], ctypes.RTLD_GLOBAL)


@cache
def _function(name: str) -> Any:
    """Return a function of either library. So librdmacm is loaded only by a probe that needs it."""
    soname = next(soname for soname, functions in abi.FUNCTIONS.items() if name in functions)
    function = getattr(_library(soname), name)
    function.restype, *function.argtypes = abi.FUNCTIONS[soname][name]
    return function


def _make(name: str, *arguments: object) -> int:
    """Call a function that returns a pointer, or NULL with errno set."""
    ctypes.set_errno(0)
    made: int | None = _function(name)(*arguments)
    if not made:
        raise OSError(ctypes.get_errno(), f"{name} failed")
    return made


def _call(name: str, *arguments: object) -> None:
    """Call a function that returns 0. On failure libibverbs returns the errno, and librdmacm -1 with errno set."""
    ctypes.set_errno(0)
    if code := _function(name)(*arguments):
        raise OSError(ctypes.get_errno() if code == -1 else code, f"{name} failed")


class Region:
    def __init__(self, pd: int, length: int, access: int) -> None:
        self._memory = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
        _kept.append(self._memory)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._mr = _make("ibv_reg_mr", pd, self.address, length, access)
        keys = abi.ibv_mr.from_address(self._mr)
        self.lkey, self.rkey = keys.lkey, keys.rkey

    def read(self, length: int, offset: int = 0) -> bytes:
        return self._memory[offset : offset + length]

    def write(self, data: bytes, offset: int = 0) -> None:
        self._memory[offset : offset + len(data)] = data

    def deregister(self) -> None:
        _call("ibv_dereg_mr", self._mr)
        self._memory.close()


def _address_attributes(path: Path) -> Any:
    gid = (ctypes.c_uint64 * 2).from_buffer_copy(bytes.fromhex(path.dgid.replace(":", "")))
    route = abi.ibv_global_route(
        dgid=gid,
        flow_label=path.flow_label,
        sgid_index=path.sgid_index,
        hop_limit=path.hop_limit,
        traffic_class=path.traffic_class,
    )
    return abi.ibv_ah_attr(grh=route, dlid=path.dlid, sl=path.sl, is_global=path.is_global, port_num=path.port_num)


def _element(span: Span) -> Any:
    return ctypes.pointer(abi.ibv_sge(span.region.address + span.offset, span.length, span.region.lkey))


class QueuePair:
    def __init__(self, domain: Domain, qp_type: int, capacity: Capacity, cm_id: int | None = None) -> None:
        self._pd, self._type = domain.pd, qp_type
        self._ops = abi.ibv_context.from_address(domain.context).ops
        self._cq = _make("ibv_create_cq", domain.context, capacity.completions, None, None, 0)
        sizes = abi.ibv_qp_cap(capacity.sends, capacity.receives, 1, 1, capacity.inline)
        wanted = abi.ibv_qp_init_attr(send_cq=self._cq, recv_cq=self._cq, cap=sizes, qp_type=qp_type)
        if cm_id is None:
            self._qp = _make("ibv_create_qp", domain.pd, byref(wanted))
        else:
            _call("rdma_create_qp", cm_id, domain.pd, byref(wanted))
            self._qp = abi.rdma_cm_id.from_address(cm_id).qp
        self.number, self.inline = abi.ibv_qp.from_address(self._qp).qp_num, wanted.cap.max_inline_data
        self._steps = list(zip(_STATES, _MASKS[qp_type]))  # Those that are still to be taken.
        self._completions = (abi.ibv_wc * interface.COMPLETIONS_AT_ONCE)()
        self._destination: tuple[int, int, int] | None = None

    def send_to(self, address: Any, qpn: int, qkey: int) -> None:
        """Say where datagrams go."""
        self._destination = (_make("ibv_create_ah", self._pd, byref(address)), qpn, qkey)

    def aim(self, address_handle: int, qpn: int) -> None:
        self._destination = (address_handle, qpn, QKEY)

    def open_to_all(self, port_number: int, pkey_index: int) -> None:
        self._make_ready(abi.ibv_qp_attr(port_num=port_number, pkey_index=pkey_index, qkey=QKEY))

    def connect(self, path: Path, psn: int, remote: Handle, access: int) -> None:
        address = _address_attributes(path)
        if self._type == c.IBV_QPT_UD:
            self.send_to(address, remote.qpn, QKEY)
        wanted = abi.ibv_qp_attr(
            port_num=path.port_num,
            pkey_index=path.pkey_index,
            qkey=QKEY,
            qp_access_flags=access,
            ah_attr=address,
            path_mtu=path.mtu_code,
            dest_qp_num=remote.qpn,
            rq_psn=remote.psn,
            sq_psn=psn,
            timeout=path.timeout,
            retry_cnt=path.retry_cnt,
            rnr_retry=path.rnr_retry,
            min_rnr_timer=path.min_rnr_timer,
            max_rd_atomic=path.rd_atomic,
            max_dest_rd_atomic=path.rd_atomic,
        )
        self._make_ready(wanted)

    def _make_ready(self, wanted: Any) -> None:
        while self._steps:
            wanted.qp_state, mask = self._steps[0]
            _call("ibv_modify_qp", self._qp, byref(wanted), c.IBV_QP_STATE | mask)
            del self._steps[0]

    def _posting(self, operation: str, request: Any) -> Post:
        function, arguments = getattr(self._ops, operation), (self._qp, byref(request), byref(c_void_p()))

        def post() -> None:
            if code := function(*arguments):
                raise OSError(code, f"ibv_{operation} failed")

        return post

    def prepare_receive(self, work_id: int, into: Span) -> Post:
        return self._posting("post_recv", abi.ibv_recv_wr(wr_id=work_id, sg_list=_element(into), num_sge=1))

    def prepare_send(self, work_id: int, source: Span, flags: int) -> Post:
        request = abi.ibv_send_wr(
            wr_id=work_id, sg_list=_element(source), num_sge=1, opcode=c.IBV_WR_SEND, send_flags=flags
        )
        if self._destination:
            request.wr.ud = self._destination
        return self._posting("post_send", request)

    def prepare_one_sided(self, work_id: int, opcode: int, local: Span, remote: Remote) -> Post:
        request = abi.ibv_send_wr(
            wr_id=work_id, sg_list=_element(local), num_sge=1, opcode=opcode, send_flags=c.IBV_SEND_SIGNALED
        )
        if remote.operands:
            request.wr.atomic = (remote.address, *remote.operands, remote.rkey)
        else:
            request.wr.rdma = (remote.address, remote.rkey)
        return self._posting("post_send", request)

    def poll(self) -> list[Completion]:
        found = self._ops.poll_cq(self._cq, len(self._completions), self._completions)
        if found < 0:
            raise OSError(0, f"ibv_poll_cq returned {found}")
        return [(one.wr_id, one.status, one.vendor_err, one.byte_len) for one in self._completions[:found]]


class Domain:
    def __init__(self, context: int) -> None:
        self.context, self.pd = context, _make("ibv_alloc_pd", context)

    def port(self, number: int) -> PortState:
        state = abi.ibv_port_attr()
        _call("ibv_query_port", self.context, number, byref(state))
        return PortState(state.lid, state.active_mtu, state.flags)

    def abilities(self) -> Abilities:
        found = abi.ibv_device_attr()
        _call("ibv_query_device", self.context, byref(found))
        return Abilities(bool(found.max_qp_rd_atom), bool(found.atomic_cap), bool(found.max_mcast_grp))

    def register(self, length: int, access: int) -> Region:
        return Region(self.pd, length, access)

    def queue_pair(self, qp_type: int, capacity: Capacity) -> QueuePair:
        return QueuePair(self, qp_type, capacity)

    def address_handle(self, path: Path) -> int:
        return _make("ibv_create_ah", self.pd, byref(_address_attributes(path)))


def _socket_address(address: str, port: int = 0) -> Any:
    if ":" in address:
        words = (ctypes.c_uint32 * 4).from_buffer_copy(_socket.inet_pton(_socket.AF_INET6, address))
        return byref(abi.sockaddr_in6(sin6_family=_socket.AF_INET6, sin6_port=_socket.htons(port), sin6_addr=words))
    word = ctypes.c_uint32.from_buffer_copy(_socket.inet_pton(_socket.AF_INET, address))
    return byref(abi.sockaddr_in(sin_family=_socket.AF_INET, sin_port=_socket.htons(port), sin_addr=word))


def _connection_parameters() -> Any:
    wanted = abi.rdma_conn_param(
        responder_resources=1,
        initiator_depth=1,
        retry_count=interface.CM_RETRIES,
        rnr_retry_count=interface.CM_RNR_RETRIES,
    )
    return byref(wanted)


class Event:
    def __init__(self, address: int) -> None:
        self.fields = abi.rdma_cm_event.from_address(address)
        self.kind: int = self.fields.event

    def acknowledge(self) -> None:
        _call("rdma_ack_cm_event", byref(self.fields))


class Identifier:
    def __init__(self, cm_id: int) -> None:
        self._id = cm_id
        self._domain: Domain | None = None

    def bind(self, address: str, port: int) -> None:
        _call("rdma_bind_addr", self._id, _socket_address(address, port))

    def listen(self) -> None:
        _call("rdma_listen", self._id, 1)

    def resolve_address(self, source: str, destination: str, port: int) -> None:
        ends = _socket_address(source), _socket_address(destination, port)
        _call("rdma_resolve_addr", self._id, *ends, interface.RESOLVE_MILLISECONDS)

    def resolve_route(self) -> None:
        _call("rdma_resolve_route", self._id, interface.RESOLVE_MILLISECONDS)

    def domain(self) -> Domain:
        if self._domain is None:
            context = abi.rdma_cm_id.from_address(self._id).verbs
            if context is None:
                raise OSError(0, "rdma_cm gave the address no device")
            self._domain = Domain(context)
        return self._domain

    def queue_pair(self, qp_type: int, capacity: Capacity) -> QueuePair:
        self._queue_pair = QueuePair(self.domain(), qp_type, capacity, self._id)
        return self._queue_pair

    def connect(self) -> None:
        _call("rdma_connect", self._id, _connection_parameters())

    def take_request(self, request: Event) -> Identifier:
        return Identifier(request.fields.id)

    def accept(self) -> None:
        _call("rdma_accept", self._id, _connection_parameters())

    def join(self, group: str) -> None:
        _call("rdma_join_multicast", self._id, _socket_address(group), None)

    def send_to_group(self, joined: Event) -> None:
        self._queue_pair.send_to(joined.fields.param.ud.ah_attr, interface.MULTICAST_QPN, c.RDMA_UDP_QKEY)

    def leave(self, group: str) -> None:
        _call("rdma_leave_multicast", self._id, _socket_address(group))


class EventChannel:
    def __init__(self) -> None:
        self._channel = _make("rdma_create_event_channel")
        self.descriptor: int = abi.rdma_event_channel.from_address(self._channel).fd

    def identifier(self, port_space: int) -> Identifier:
        made = c_void_p()
        _call("rdma_create_id", self._channel, byref(made), None, port_space)
        return Identifier(made.value or 0)

    def next_event(self) -> Event:
        event = c_void_p()
        _call("rdma_get_cm_event", self._channel, byref(event))
        return Event(event.value or 0)


def event_channel() -> EventChannel:
    return EventChannel()


def open_device(name: str) -> Domain | None:
    listed = _function("ibv_get_device_list")(None)
    for device in takewhile(bool, (listed[index] for index in count())) if listed else ():
        if _function("ibv_get_device_name")(device) == os.fsencode(name):
            return Domain(_make("ibv_open_device", device))
    return None
