"""What is written down about a running lab or a saved one."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .errors import LabError
from .image import Image
from .layout import Layout
from .qemu import Process

_FILE = "lab.json"


@dataclass(frozen=True)
class State:
    """All that is needed to start the same machines again, and the processes that run them now."""

    layout: Layout
    image: Image
    machine: str
    kvm: bool
    processes: dict[str, Process] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        draft = folder / f"{_FILE}.new"
        draft.write_text(json.dumps({"format": 1, **asdict(self)}, default=str, indent=1))
        draft.replace(folder / _FILE)


def read(folder: Path) -> State | None:
    """Return the state in a folder, or None if it holds none."""
    try:
        data = json.loads((folder / _FILE).read_text())
        image = Image(Path(data["image"]["base"]), Path(data["image"]["packages"]))
        processes = {name: Process(**process) for name, process in data["processes"].items()}
        return State(Layout(**data["layout"]), image, data["machine"], data["kvm"], processes)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise LabError(f"{folder / _FILE} is damaged ({error}): remove {folder}") from error
