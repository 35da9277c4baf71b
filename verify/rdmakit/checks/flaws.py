"""Findings for the flaws that a close look at modules, or at the next boot, has found."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.facts import Flaw, Module, NextBoot
from ..model.findings import Finding, Status
from . import remedies

_STATUS: dict[str, Status] = {"stops": "fail", "may-stop": "unknown", "none": "warn"}
_LINE = "correct that line, or take it out"
# For each kind of flaw: what follows from it, and what to do.
_WORDS = {
    "option": ("The kernel refuses {subject} with that option", _LINE),
    "install": ("modprobe runs that command in place of loading {subject}", _LINE),
    "forbidden": ("That line keeps {subject} from loading", "take it out, unless it is the site's policy"),
    "blacklist": ("{subject} is blacklisted", "take it off the blacklist, unless that is the site's policy"),
    "file": ("The file of {subject} is damaged", "reinstall the package of kernel {kernel}'s modules"),
    "signature": (
        "The kernel demands signed modules, and refuses {subject}",
        "sign the module and enrol the key (mokutil --import), or use the distribution's modules",
    ),
    "index": ("modprobe cannot find {subject} in its index", "build the index again with depmod"),
    "unrequested": ("Nothing will load {subject}", "list {subject} in /etc/modules-load.d, and let that be read"),
    "initramfs": (
        "The initramfs does not agree with the disk",
        "build it again: `update-initramfs -u -k {kernel}`, or `dracut -f --kver {kernel}`",
    ),
    "access": ("Ordinary users will lose {subject}", _LINE),
    "name": ("{subject} will get another name", _LINE),
    "soft": ("Nothing will make the software device {subject} again", "restore the rule, as the drivers role does"),
    "unit": ("{subject} will not do its work", "correct or restore what is named; `systemctl cat` shows the unit"),
    "disabled": ("Nothing will start {subject}", "enable it"),
    "program": ("{subject} cannot run its program", "reinstall the package of that program"),
    "network": ("{subject} will not come up as it is now", "correct or restore that file"),
}


def _observed(flaw: Flaw) -> str:
    line = flaw.line
    if line is None:
        return f"{flaw.file} {flaw.seen}"
    place = f"in {line.file}, line {line.number}" if line.number else "on the kernel command line"
    return ": ".join(filter(None, (f"`{line.text.strip()[:300]}` {place}", flaw.seen)))


def finding(flaw: Flaw, subject: str, kernel: str, ending: str = "") -> Finding:
    """Return a flaw as a finding without commands. `ending` goes on from the cause's last word."""
    cause, fix = (text.format(subject=flaw.subject, kernel=kernel) for text in _WORDS.get(flaw.kind, ("", "")))
    cause += f"{ending}."
    if flaw.effect == "may-stop":
        cause, fix = f"This may keep {subject} from working. Only trying it can tell.", ""
    elif flaw.effect == "none":
        cause, fix = "RDMA traffic should pass in spite of this.", ""
    place = flaw.file
    if flaw.line:
        place = f"{flaw.file}:{flaw.line.number}" if flaw.line.number else ""
    return Finding(
        _STATUS.get(flaw.effect, "unknown"), subject, observed=_observed(flaw), cause=cause, fix=fix, obstacle=place
    )


def _commands(flaw: Flaw, kernel: str) -> tuple[str, ...]:
    """Return commands only for a line that does nothing else, and for what a program makes anew."""
    if flaw.kind == "index":
        return (f"depmod {quote(kernel)}",)
    if flaw.kind == "disabled" and not flaw.subject.startswith("systemd-udev"):  # Those have no [Install].
        return (f"systemctl enable {quote(flaw.subject)}",)
    if flaw.line is None or not flaw.file.startswith("/etc/modprobe.d/"):
        return ()
    words = flaw.line.text.split()
    if flaw.kind == "blacklist" and len(words) == 2 and re.fullmatch(r"[\w-]+", words[1]):
        pattern = rf"^\s*blacklist\s+{words[1]}\s*$"
    elif flaw.kind == "option" and len(words) == 3 and re.fullmatch(r"[\w=,+-]+", "".join(words)):
        pattern = r"^\s*" + r"\s+".join(word.replace("+", "[+]") for word in words) + r"\s*$"
    else:
        return ()
    if flaw.line.text.strip() != " ".join(words):  # It may have been joined from several lines.
        return ()
    script = quote(f"s/{pattern}/# &/")
    return (*remedies.keep(flaw.file), f"sed -E -i --follow-symlinks {script} {quote(flaw.file)}")


def after_reboot(flaws: Iterable[Flaw], kernel: str) -> Iterator[Finding]:
    """Yield one finding for each place, for its worst flaw."""
    said = set()
    for flaw in sorted(flaws, key=lambda flaw: ("stops", "may-stop", flaw.effect).index(flaw.effect)):
        if (flaw.file, flaw.line) not in said:
            said.add((flaw.file, flaw.line))
            found = finding(flaw, flaw.subject, kernel, ", as of the next boot")
            yield replace(found, commands=_commands(flaw, kernel)) if flaw.effect == "stops" else found


def of_modules(coming: NextBoot, used: Iterable[str], vital: Iterable[str]) -> list[Flaw]:
    """Return the flaws of the modules in use, and of those beneath them. Only a vital module's stop RDMA."""
    modules = {module.name: module for module in coming.modules}

    def chain(names: Iterable[str]) -> list[str]:
        return [part for name in names for part in (*modules.get(name, Module(name)).depends, name) if part in modules]

    def is_sound(name: str) -> bool:
        return all(flaw.effect != "stops" for part in chain([name]) for flaw in modules[part].flaws)

    needed = set(chain(vital))
    if not any(map(is_sound, coming.checksum_modules)):
        needed.update(chain(coming.checksum_modules))
    found = []
    for name in dict.fromkeys(chain((*used, *coming.checksum_modules))):
        for flaw in modules[name].flaws:
            if name not in needed:
                flaw = replace(flaw, effect="none")
            found.append(flaw)
    return found
