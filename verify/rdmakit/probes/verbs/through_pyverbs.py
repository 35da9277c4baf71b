"""The interface, through the distribution's pyverbs."""

from __future__ import annotations

import ctypes
import os
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from pyverbs import addr, cmid, cq, device, mr, pd, qp, wr

from ...model.addressing import QKEY, Handle, Path
from . import constants, interface
from .interface import Abilities, Capacity, Completion, PortState, Post, Remote, Span

# In a program the symbols of libibverbs and of what it needs are global, and a provider binds to them before its own.
with suppress(OSError):  # A wheel brings its libibverbs under another name.
    ctypes.CDLL("libibverbs.so.1", ctypes.RTLD_GLOBAL | os.RTLD_NOLOAD)

# pyverbs can hang or crash if it frees these in the wrong order.
_kept: list[object] = []


def _keep(made: Any) -> Any:
    _kept.append(made)
    return made


class Region:
    def __init__(self, domain: Any, length: int, access: int) -> None:
        self.mr = _keep(mr.MR(domain, length, access))
        self.address, self.lkey, self.rkey = self.mr.buf, self.mr.lkey, self.mr.rkey

    def read(self, length: int, offset: int = 0) -> bytes:
        return bytes(self.mr.read(length, offset))

    def write(self, data: bytes, offset: int = 0) -> None:
        self.mr.write(data, len(data), offset)

    def deregister(self) -> None:
        self.mr.close()


def _init_attributes(queue: Any, qp_type: int, capacity: Capacity) -> Any:
    sizes = qp.QPCap(
        max_send_wr=capacity.sends,
        max_recv_wr=capacity.receives,
        max_send_sge=1,
        max_recv_sge=1,
        max_inline_data=capacity.inline,
    )
    return qp.QPInitAttr(qp_type=qp_type, scq=queue, rcq=queue, cap=sizes)


def _address_attributes(path: Path) -> Any:
    route = addr.GlobalRoute(
        dgid=addr.GID(path.dgid),
        flow_label=path.flow_label,
        sgid_index=path.sgid_index,
        hop_limit=path.hop_limit,
        traffic_class=path.traffic_class,
    )
    return addr.AHAttr(dlid=path.dlid, sl=path.sl, is_global=int(path.is_global), port_num=path.port_num, gr=route)


def _elements(span: Span) -> list[Any]:
    return [wr.SGE(span.region.address + span.offset, span.length, span.region.lkey)]


class QueuePair:
    def __init__(self, domain: Domain, qp_type: int, capacity: Capacity) -> None:
        self._domain, self._datagram = domain, qp_type == constants.IBV_QPT_UD
        self._cq = _keep(cq.CQ(domain.context, capacity.completions))
        wanted = _init_attributes(self._cq, qp_type, capacity)
        self._qp = _keep(qp.QP(domain.pd, wanted))
        self.number, self.inline = self._qp.qp_num, wanted.cap.max_inline_data
        self._destination: tuple[Any, int, int] | None = None

    def aim(self, address_handle: Any, qpn: int) -> None:
        self._destination = (address_handle, qpn, QKEY)

    def open_to_all(self, port_number: int, pkey_index: int) -> None:
        wanted = qp.QPAttr(port_num=port_number)
        wanted.pkey_index, wanted.qkey = pkey_index, QKEY
        self._qp.to_rts(wanted)

    def connect(self, path: Path, psn: int, remote: Handle, access: int) -> None:
        wanted = qp.QPAttr(port_num=path.port_num, path_mtu=path.mtu_code)
        wanted.pkey_index, wanted.sq_psn = path.pkey_index, psn
        if self._datagram:
            wanted.qkey = QKEY
            self.aim(self._domain.address_handle(path), remote.qpn)
        else:
            wanted.ah_attr = _address_attributes(path)
            wanted.dest_qp_num, wanted.rq_psn, wanted.qp_access_flags = remote.qpn, remote.psn, access
            wanted.timeout, wanted.retry_cnt, wanted.rnr_retry = path.timeout, path.retry_cnt, path.rnr_retry
            wanted.min_rnr_timer = path.min_rnr_timer
            wanted.max_rd_atomic = wanted.max_dest_rd_atomic = path.rd_atomic
        self._qp.to_rts(wanted)

    def prepare_receive(self, work_id: int, into: Span) -> Post:
        return partial(self._qp.post_recv, wr.RecvWR(wr_id=work_id, num_sge=1, sg=_elements(into)))

    def prepare_send(self, work_id: int, source: Span, flags: int) -> Post:
        request = wr.SendWR(
            wr_id=work_id, opcode=constants.IBV_WR_SEND, num_sge=1, sg=_elements(source), send_flags=flags
        )
        if self._destination:
            request.set_wr_ud(*self._destination)
        return partial(self._qp.post_send, request)

    def prepare_one_sided(self, work_id: int, opcode: int, local: Span, remote: Remote) -> Post:
        request = wr.SendWR(
            wr_id=work_id, opcode=opcode, num_sge=1, sg=_elements(local), send_flags=constants.IBV_SEND_SIGNALED
        )
        if remote.operands:
            request.set_wr_atomic(remote.rkey, remote.address, *remote.operands)
        else:
            request.set_wr_rdma(remote.rkey, remote.address)
        return partial(self._qp.post_send, request)

    def poll(self) -> list[Completion]:
        found = self._cq.poll(interface.COMPLETIONS_AT_ONCE)[1]
        return [(one.wr_id, one.status, one.vendor_err, one.byte_len) for one in found]


class Domain:
    def __init__(self, context: Any, domain: Any) -> None:
        self.context, self.pd = _keep(context), _keep(domain)

    def port(self, number: int) -> PortState:
        state = self.context.query_port(number)
        return PortState(state.lid, int(state.active_mtu), state.flags)

    def abilities(self) -> Abilities:
        found = self.context.query_device()
        return Abilities(bool(found.max_qp_rd_atom), bool(found.atomic_caps), bool(found.max_mcast_grp))

    def register(self, length: int, access: int) -> Region:
        return Region(self.pd, length, access)

    def queue_pair(self, qp_type: int, capacity: Capacity) -> QueuePair:
        return QueuePair(self, qp_type, capacity)

    def address_handle(self, path: Path) -> Any:
        return _keep(addr.AH(self.pd, attr=_address_attributes(path)))


class _CmQueuePair:
    """A queue pair that librdmacm owns. pyverbs posts to it only from a region's start, and gives no request an id."""

    def __init__(self, identifier: Any, qp_type: int, capacity: Capacity) -> None:
        self._identifier = identifier
        self._cq = _keep(cq.CQ(identifier.context, capacity.completions))
        identifier.create_qp(_init_attributes(self._cq, qp_type, capacity))
        self._receives: deque[int] = deque()
        self._sends: deque[int] = deque()
        self.group: Any = None

    def _region(self, span: Span) -> Any:
        start = span.region.address + span.offset
        return _keep(mr.MR(self._identifier.pd, span.length, constants.IBV_ACCESS_LOCAL_WRITE, address=start))

    def prepare_receive(self, work_id: int, into: Span) -> Post:
        region = self._region(into)

        def post() -> None:
            self._identifier.post_recv(region)
            self._receives.append(work_id)

        return post

    def prepare_send(self, work_id: int, source: Span, flags: int) -> Post:
        region = self._region(source)

        def post() -> None:
            if self.group is None:
                self._identifier.post_send(region, flags=flags)
            else:
                self._identifier.post_ud_send(region, self.group, rqpn=interface.MULTICAST_QPN, flags=flags)
            self._sends.append(work_id)

        return post

    def _work_id(self, completion: Any) -> int | None:
        if completion.status:  # Its opcode means nothing.
            return None
        return (self._receives if completion.opcode & constants.IBV_WC_RECV else self._sends).popleft()

    def poll(self) -> list[Completion]:
        found = self._cq.poll(interface.COMPLETIONS_AT_ONCE)[1]
        return [(self._work_id(one), one.status, one.vendor_err, one.byte_len) for one in found]


class Event:
    def __init__(self, channel: Any) -> None:
        self.event = _keep(cmid.CMEvent(channel))
        self.kind = int(self.event.event_type)

    def acknowledge(self) -> None:
        self.event.ack_cm_event()


class Identifier:
    def __init__(self, identifier: Any, port_space: int) -> None:
        self._id, self._port_space = _keep(identifier), port_space

    def _passive(self, address: str, port: int = 0) -> Any:
        return cmid.AddrInfo(
            src=address, src_service=str(port), port_space=self._port_space, flags=constants.RAI_PASSIVE
        )

    def bind(self, address: str, port: int) -> None:
        self._id.bind_addr(self._passive(address, port))

    def listen(self) -> None:
        self._id.listen(1)

    def resolve_address(self, source: str, destination: str, port: int) -> None:
        ends = cmid.AddrInfo(src=source, dst=destination, dst_service=str(port), port_space=self._port_space)
        self._id.resolve_addr(ends, interface.RESOLVE_MILLISECONDS)

    def resolve_route(self) -> None:
        self._id.resolve_route(interface.RESOLVE_MILLISECONDS)

    def domain(self) -> Domain:
        return Domain(self._id.context, self._id.pd)

    def queue_pair(self, qp_type: int, capacity: Capacity) -> _CmQueuePair:
        self._queue_pair = _CmQueuePair(self._id, qp_type, capacity)
        return self._queue_pair

    def connect(self) -> None:
        self._id.connect(cmid.ConnParam(retry=interface.CM_RETRIES, rnr_retry=interface.CM_RNR_RETRIES))

    def take_request(self, request: Event) -> Identifier:
        return Identifier(cmid.CMID(creator=request.event, listen_id=self._id), self._port_space)

    def accept(self) -> None:
        self._id.accept(cmid.ConnParam(retry=interface.CM_RETRIES, rnr_retry=interface.CM_RNR_RETRIES))

    def join(self, group: str) -> None:
        self._id.join_multicast(addr=self._passive(group))

    def send_to_group(self, joined: Event) -> None:
        self._queue_pair.group = _keep(addr.AH(self._id.pd, attr=cmid.UDParam(joined.event).ah_attr))

    def leave(self, group: str) -> None:
        self._id.leave_multicast(self._passive(group))


def _open_channels() -> set[int]:
    found = set()
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").endswith("/rdma_cm"):
                found.add(int(name))
    return found


class EventChannel:
    def __init__(self) -> None:
        before = _open_channels()
        self._channel = _keep(cmid.CMEventChannel())
        self.descriptor = max(_open_channels() - before)  # pyverbs does not tell it.

    def identifier(self, port_space: int) -> Identifier:
        return Identifier(cmid.CMID(creator=self._channel, port_space=port_space), port_space)

    def next_event(self) -> Event:
        return Event(self._channel)


def event_channel() -> EventChannel:
    return EventChannel()


def _is_listed(name: str) -> bool:
    try:
        return any(os.fsdecode(found.name) == name for found in device.get_device_list())
    except Exception:  # There is no list at all.
        return False


def open_device(name: str) -> Domain | None:
    try:
        context = device.Context(name=name)
    except Exception:
        if _is_listed(name):
            raise
        return None
    return Domain(context, pd.PD(context))
