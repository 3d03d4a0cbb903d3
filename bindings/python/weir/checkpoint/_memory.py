"""How much of the host's memory is left."""

import re
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def _field(path: Path, name: str = "") -> int | None:
    """Gives the number that follows `name` at the start of a line."""
    try:
        found = re.search(rf"^{name}:?\s*(\d+)", path.read_text(), re.MULTILINE)
    except OSError:
        return None
    return int(found[1]) if found else None


def _groups() -> list[tuple[Path, str, str]]:
    """Gives the process's control groups and those above, with their files of limit and usage."""
    found = []
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for each in (group, *group.parents):
            if not controllers:
                found.append((_CGROUPS / each, "memory.max", "memory.current"))
            elif "memory" in controllers.split(","):
                folder = _CGROUPS / "memory" / each
                found.append((folder, "memory.limit_in_bytes", "memory.usage_in_bytes"))
    return found


def available_bytes() -> int:
    """It counts the page cache as free, and keeps to the limit of a container or a batch job."""
    room = 1024 * (_field(Path("/proc/meminfo"), "MemAvailable") or 0)
    for folder, limit_file, usage_file in _groups():
        limit, usage = _field(folder / limit_file), _field(folder / usage_file)
        if limit is not None and usage is not None:
            cached = (_field(folder / "memory.stat", f"{k}_file") for k in ("active", "inactive"))
            room = min(room, limit - usage + sum(each or 0 for each in cached))
    return room
