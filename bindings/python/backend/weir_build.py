"""A PEP 517 backend that has Autotools build the package, and packs the result.

Options for configure come from WEIR_CONFIGURE_FLAGS and from `--config-settings configure=...`.
"""

import base64
import contextlib
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

Settings = Mapping[str, str | list[str]] | None

ROOT = Path(__file__).resolve().parents[3]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = re.findall(r"AC_INIT\(\[weir\], \[(.+?)\]", (ROOT / "configure.ac").read_text("utf-8"))[0]
RELEASE = f"{PROJECT['name']}-{VERSION}"
DIST_INFO = f"{RELEASE}.dist-info"
TAG = "cp311-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
EARLIEST_ZIP_TIME = 315532800

# An archive may come with its files' times in any order, which must not call for Autotools.
KEEP_GENERATED = ["ACLOCAL=:", "AUTOCONF=:", "AUTOHEADER=:", "AUTOMAKE=:"]


def _run(tree: Path, *command: str) -> None:
    print("+", shlex.join(command), flush=True)
    if subprocess.run(command, cwd=tree, check=False).returncode != 0:
        sys.exit(f"cannot build {RELEASE}: `{shlex.join(command)}` failed; see above")


def _require(*commands: str) -> None:
    if missing := [command for command in commands if not shutil.which(command)]:
        sys.exit(f"cannot build {RELEASE}: install {', '.join(missing)}")


def _make(tree: Path, *arguments: str) -> None:
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{len(os.sched_getaffinity(0))}"]
    _run(tree, "make", *jobs, *KEEP_GENERATED, *arguments)


def _not_source(folder: str, names: list[str]) -> list[str]:
    """Picks what is large and no source: version control, builds and virtual environments."""
    signs = ["config.status", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"]
    return [
        name
        for name in names
        if name in (".git", "build-ci") or any(Path(folder, name, sign).exists() for sign in signs)
    ]


@contextlib.contextmanager
def _configured(*options: str) -> Iterator[Path]:
    """Gives a configured copy of the tree, so that the user's own is left as it is."""
    _require("make")
    with tempfile.TemporaryDirectory(prefix="weir-") as scratch:
        tree = Path(scratch, "tree")

        def ignore(folder: str, names: list[str]) -> list[str]:
            inside = [Path(scratch).name] if Path(folder) == Path(scratch).parent else []
            return _not_source(folder, names) + inside

        shutil.copytree(ROOT, tree, symlinks=True, ignore=ignore)
        if (tree / "config.status").exists():
            _make(tree, "distclean")
        if not ((tree / "PKG-INFO").exists() and (tree / "configure").exists()):
            _require("autoreconf", "automake", "libtoolize")
            _run(tree, "autoreconf", "--install", "--force")
        _run(tree, "sh", "configure", "--quiet", "--disable-dependency-tracking", *options)
        yield tree


def _user_options(settings: Settings) -> list[str]:
    given = (settings or {}).get("configure", [])
    lines = [os.environ.get("WEIR_CONFIGURE_FLAGS", "")]
    lines += [given] if isinstance(given, str) else given
    return [word for line in lines for word in shlex.split(line)]


def _metadata() -> bytes:
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", PROJECT["name"]),
        ("Version", VERSION),
        ("Summary", PROJECT["description"]),
        ("License-Expression", PROJECT["license"]),
        *(("License-File", name) for name in PROJECT["license-files"]),
        *(("Classifier", text) for text in PROJECT["classifiers"]),
        ("Requires-Python", PROJECT["requires-python"]),
        ("Description-Content-Type", "text/markdown"),
    ]
    header = "".join(f"{name}: {value}\n" for name, value in fields)
    return f"{header}\n".encode() + Path(ROOT, PROJECT["readme"]).read_bytes()


def _dist_info() -> dict[str, bytes]:
    wheel = f"Wheel-Version: 1.0\nGenerator: weir_build\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    files = {"METADATA": _metadata(), "WHEEL": wheel.encode()}
    files |= {f"licenses/{name}": (ROOT / name).read_bytes() for name in PROJECT["license-files"]}
    return {f"{DIST_INFO}/{name}": content for name, content in files.items()}


def _timestamp() -> int:
    return max(int(os.environ.get("SOURCE_DATE_EPOCH", time.time())), EARLIEST_ZIP_TIME)


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}\n"


def _write_wheel(path: Path, files: dict[str, bytes]) -> None:
    record = f"{DIST_INFO}/RECORD"
    lines = "".join(_record_line(*file) for file in files.items()) + f"{record},,\n"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**files, record: lines.encode()}.items():
            entry = zipfile.ZipInfo(name, time.gmtime(_timestamp())[:6])
            entry.external_attr = (0o100755 if name.endswith(".so") else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    for name, content in _dist_info().items():
        path = Path(metadata_directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return DIST_INFO


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    options = ["--disable-shared", "--with-python", f"PYTHON={sys.executable}"]
    options += [] if "CFLAGS" in os.environ else ["CFLAGS=-O2"]
    with _configured(*options, *_user_options(config_settings)) as tree:
        _make(tree, "python")
        site = tree / "bindings/python/site"
        package = sorted(path for path in site.glob("weir/**/*") if path.is_file())
        files = {path.relative_to(site).as_posix(): path.read_bytes() for path in package}
    name = f"{RELEASE}-{TAG}.whl"
    _write_wheel(Path(wheel_directory, name), files | _dist_info())
    return name


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """Packs what `make dist` would, configure included, under the package's name."""
    name = f"{RELEASE}.tar.gz"
    with _configured("--without-cuda", "--without-hip") as tree:
        _make(tree, "distdir")
        (tree / f"weir-{VERSION}/PKG-INFO").write_bytes(_metadata())
        with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
            archive.add(tree / f"weir-{VERSION}", RELEASE, filter=_without_owner)
    return name
