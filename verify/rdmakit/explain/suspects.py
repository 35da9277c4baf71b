"""Names the host that a log of many ranks points at, and the command that tests it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from shlex import quote

from ..base.errors import InputError
from ..base.frozen import frozen
from ..base.host_ranges import fold
from ..base.hostlist import selects_itself
from ..base.text import natural
from ..output.folder import Folder
from . import suspects_graph, suspects_links
from .suspects_graph import MOST_SUSPECTS
from .suspects_log import KEYWORDS, Evidence, PortFault
from .suspects_owners import Results, host_key, is_address, results_of

_WITNESSES = 3  # The accusers that the next command includes. With three, the mesh can tell a node from a pair.
_LONGEST_LIST = 80


@frozen
class Suspect:
    """A host that the failures point at."""

    host: str  # Empty if the address could not be tied to a host.
    device: str  # Its RDMA device, if the log or the results tell.
    address: str  # What the others called it: an IP address, a GID, or `LID` and a number. It may be empty.
    reason: str  # Why it is suspected.

    @property
    def reached_at(self) -> str:
        """Its host, or else its address if ssh can take that, or else nothing."""
        return self.host or ("" if self.address.startswith(("LID ", "fe80:")) else self.address)


def read_results(path: str | None) -> Results | None:
    """Read the folder that `rdmakit report` reads. A damaged file costs only its own host's addresses."""
    if path is None:
        return None
    folder = Folder(path)
    if not folder.nodes:
        missing = f"{path} has no HOST.check.json or HOST.mesh.json; rdmakit_results_dir is where they go"
        raise InputError(next(iter(folder.problems.values()), missing))
    return results_of(folder)


def _commonest(values: Iterable[str]) -> str:
    counts = Counter(filter(None, values))
    return max(counts, key=counts.__getitem__, default="")


class _Inquiry:
    """The evidence of one log, with its addresses tied to hosts."""

    def __init__(self, evidence: Evidence, results: Results | None) -> None:
        owners = suspects_links.all_owners(evidence, results)
        reports = list(evidence.reports.values())
        unanswered = suspects_links.links_of([at for at in reports if at.complaint.kind == "unanswered"], owners)
        self.only_closed = not unanswered
        links = unanswered or suspects_links.links_of([at for at in reports if at.complaint.kind == "closed"], owners)
        self.guesses = suspects_links.by_elimination(unanswered, evidence, owners)
        self.links = suspects_links.renamed(links, self.guesses)
        self.others = suspects_graph.counterparts(self.links)
        self.hosts = owners.spellings
        self.in_log = evidence.owners.spellings.keys()
        self.checks = results.faults if results else {}
        self.faults = self._telling_faults(evidence)
        self.is_pair = not self.only_closed and len(self.others) == 2 and all(link.accuser for link in self.links)

    def _telling_faults(self, evidence: Evidence) -> dict[str, PortFault]:
        """A port's event tells nothing in a job that went on, nor where many hosts have one, as from a switch."""
        failed = bool(self.links) or evidence.job_failed
        faults = {
            host: fault
            for host, fault in evidence.faults.items()
            if fault.event == "broken" or (fault.event == "down" and failed) or host in self.others
        }
        is_few = len(faults) <= max(1, min(MOST_SUSPECTS, len(self.in_log) // 4))
        return faults if is_few else {}

    def ends(self) -> list[str]:
        """Return the suspects, the likeliest first."""
        if self.only_closed:
            broken, down = ([end for end, at in self.faults.items() if at.event == kind] for kind in ("broken", "down"))
            return list(dict.fromkeys([*broken, *suspects_graph.first_to_leave(self.links), *down]))
        if self.is_pair:
            pair = sorted(self.others, key=lambda end: (end not in self.faults, end not in self.checks))
            if pair[0] in self.faults:
                return pair[:1]
            return [end for end in pair if end in self.hosts or is_address(end)]
        common = list(self.others) if len(self.others) == 1 else suspects_graph.common_ends(self.links)
        common = [end for end in common if end in self.hosts or is_address(end)]
        # An event on a host that failed with nobody is on a port that the job may not have used.
        faulty = [
            host
            for host, fault in self.faults.items()
            if host in common or (fault.event != "changed" and (host in self.others or not common))
        ]
        return sorted(dict.fromkeys([*common, *faulty]), key=lambda end: (end not in common, end not in faulty))

    def _listed(self, ends: Collection[str]) -> str:
        others = sorted((end for end in ends if end not in self.hosts), key=natural)
        text = ", ".join(filter(None, [fold(self.hosts[end] for end in ends if end in self.hosts), *others]))
        if len(text) <= _LONGEST_LIST:
            return text
        first = sorted((self.hosts.get(end, end) for end in ends), key=natural)[:3]
        return ", ".join(first) + (f" and {len(ends) - 3} more" if len(ends) > 3 else "")

    def _counted(self, ends: Collection[str], noun: str) -> str:
        return self._listed(ends) if len(ends) == 1 else f"{len(ends)} {noun} ({self._listed(ends)})"

    def _traffic(self, end: str) -> list[str]:
        against = [link for link in self.links if link.accused == end]
        accusers = {link.accuser for link in against} - {""}
        accused = {link.accused for link in self.links if link.accuser == end}
        sentences = []
        if against:
            who = self._counted(accusers, "hosts" if accusers <= self.hosts.keys() else "ranks")
            who = who if accusers else "A rank"
            what = "saw it close its connections" if self.only_closed else "got no answer from it"
            sentences.append(f"{who} {what}, first on line {against[0].line}.")
        if self.only_closed:
            if against and not accused:
                sentences.append("It complained of no peer itself, so its process may have ended first.")
            return sentences
        if accused:
            sentences.append(f"It got no answer from {self._counted(accused, 'peers')}.")
        if len(accused) > 1 and not against:
            if len(self.in_log) == 1:
                sentences.append("The log has no other host's lines, so those peers may have their own to tell.")
            elif all(link.accuser == end for link in self.links):
                sentences.append("No other host reports a failed connection.")
        involved = [end in (link.accuser, link.accused) for link in self.links]
        if any(involved[:1]) and not all(involved):
            sentences.append("The log's first failure is among these.")
        return sentences

    def _reason(self, end: str) -> str:
        sentences = self._traffic(end)
        if fault := self.faults.get(end):
            sentences.append(f"Its own {fault.device or 'adapter'} reported '{fault.words}' on line {fault.line}.")
        if end in self.checks:
            sentences.append(f"In the results, it fails {self.checks[end]}.")
        if self.is_pair and not self.faults.keys() & self.others.keys():
            other = self._listed(self.others[end])
            sentences.append(f"Only this pair failed, so the log cannot tell it from {other}, or from the path.")
        for address, host in self.guesses.items():
            if host == end:
                sentences.append(f"{address} is taken to be its address by elimination; --results DIR can confirm it.")
        if end not in self.hosts:
            sentences.append("Nothing ties this address to a host: give --results DIR.")
        return " ".join(sentences)

    def suspect(self, end: str) -> Suspect:
        against = [link for link in self.links if link.accused == end]
        own = [link.accuser_device for link in self.links if link.accuser == end]
        device = self.faults[end].device if end in self.faults else ""
        device = device or _commonest(link.accused_device for link in against) or _commonest(own)
        address = _commonest(link.address for link in against) if end in self.hosts else end
        return Suspect(self.hosts.get(end, ""), device, address, self._reason(end))

    def witnesses(self, ends: Sequence[str]) -> list[str]:
        """Return hosts to test the suspects with: those that failed with them, the earliest first, then others."""
        pairs = [(link.accuser, link.accused) for link in self.links]
        near = [host for pair in pairs if pair[0] in ends or pair[1] in ends for host in pair]
        # Any host that does not blame an unknown address may be the one that has it.
        bystanders = [*self.in_log, *self.hosts] if all(end in self.hosts for end in ends) else []
        hosts = dict.fromkeys([*near, *bystanders])
        return [self.hosts[host] for host in hosts if host in self.hosts and host not in ends][:_WITNESSES]


def mesh_command(hosts: Sequence[str]) -> str:
    """The mesh must start on every host at once, with one token. It goes by standard input, where `ps` shows none."""
    remote = f"RDMAKIT_TOKEN=\\$(cat) rdmakit mesh --hosts {','.join(hosts)} --self $h --merge"
    loop = f'for h in {" ".join(hosts)}; do echo "$t" | ssh "$h" "{remote}" & done'
    return f"(t=$(head -c 18 /dev/urandom | base64); {loop}; wait)"


class Blame:
    """A line reader. Ask for the suspects once the log has ended, and then for the next command."""

    keywords = KEYWORDS

    def __init__(self) -> None:
        self._evidence = Evidence()
        self._witnesses: list[str] = []

    def see(self, number: int, text: str) -> None:
        self._evidence.see(number, text)

    def suspects(self, results: Results | None) -> tuple[Suspect, ...]:
        """Return the suspects, the likeliest first. There are none where the failures have no end in common."""
        inquiry = _Inquiry(self._evidence, results)
        ends = inquiry.ends()
        self._witnesses = inquiry.witnesses(ends)
        return tuple(map(inquiry.suspect, ends))

    def next_command(self, suspects: Sequence[Suspect]) -> str:
        """Return one shell line that tests the suspects against their accusers, or that finds a suspect's host."""
        if not suspects:
            return ""
        named = [host for host in (*(suspect.host for suspect in suspects), *self._witnesses) if selects_itself(host)]
        hosts = sorted({host_key(host): host for host in named}.values(), key=natural)
        steps = [_find_host(suspect.address, hosts) for suspect in suspects if not suspect.host]
        hosts += [at.reached_at for at in suspects if at.reached_at and not at.host]
        if len(hosts) > 1:
            steps.append(mesh_command(hosts))
        elif hosts:
            steps.append(f"ssh {hosts[0]} rdmakit check")
        return "; ".join(steps)


def _find_host(address: str, hosts: Sequence[str]) -> str:
    """Only a host on the same fabric can ask for a LID or a link-local GID."""
    there = f"ssh {hosts[0]} " if hosts else ""
    if address.startswith("LID "):
        return f"{there}smpquery nodedesc {address.split()[1]}"
    if address.startswith("fe80:"):
        return f"{there}ping -c 1 {quote(address)}"
    return f"getent hosts {quote(address)}"
