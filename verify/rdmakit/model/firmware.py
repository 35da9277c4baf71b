"""Firmware versions, and demands on them: `28.39.1002`, `>=28.39`, or a list of which one must hold."""

from __future__ import annotations

import re

_AT_LEAST = ">="


def _numbers(version: str) -> tuple[tuple[int, str], ...]:
    """Return a sort key. Tools print 2.11.500 and 2.11.0500 for the same firmware."""
    return tuple((len(digits), digits) for digits in re.findall(r"[0-9]+", _plain(version)))


def _plain(version: str) -> str:
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", version.strip())


def _form(version: str) -> str:
    return re.sub(r"[0-9]+", "0", version.strip())


def _least(demand: str) -> str | None:
    """Return the version of a demand for at least that one."""
    demand = demand.strip()
    return demand.removeprefix(_AT_LEAST).strip() if demand.startswith(_AT_LEAST) else None


def as_list(stated: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (stated,) if isinstance(stated, str) else stated or ()


def is_one_version(stated: str | tuple[str, ...]) -> bool:
    return isinstance(stated, str) and _least(stated) is None


def is_older(version: str, other: str) -> bool:
    """Versions that are written in different forms have no order."""
    return _form(version) == _form(other) and _numbers(version) < _numbers(other)


def can_hold(demand: str, version: str) -> bool:
    """Tell whether a demand is written as an adapter writes its versions, so that some firmware could meet it."""
    least = _least(demand)
    if least is None:
        return _form(demand) == _form(version)
    return bool(re.fullmatch(r"0(\.0)*", _form(least))) and 0 < len(_numbers(least)) <= len(_numbers(version))


def meets(version: str, demands: tuple[str, ...]) -> bool:
    """Tell whether a version meets one of the demands."""
    if any(_plain(demand) == _plain(version) for demand in demands):
        return True
    own = _numbers(version)
    floors = [_numbers(least) for demand in demands if (least := _least(demand)) and can_hold(demand, version)]
    # NVIDIA's first number names the chip, so 28.36 must not pass by a `>=22.39` that is meant for another.
    of_its_chip = [floor for floor in floors if floor[0] == own[0]]
    return any(own >= floor for floor in of_its_chip or floors)
