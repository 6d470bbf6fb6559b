"""Finds what the shipped programs are made of."""

import ctypes
import json
import re
import subprocess
import sys
import tarfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

# As build_release in scripts/lib.sh builds them.
PROGRAMS = {"skep": [], "skep-oracle": ["--no-default-features"]}

# The C libraries that crates compile in, of which Cargo knows nothing:
# the name, the licence, the header and macro that give the version, and the licence's file.
VENDORED = {
    "libgit2-sys": (
        "libgit2",
        None,
        "libgit2/include/git2/version.h",
        "LIBGIT2_VERSION",
        "libgit2/COPYING",
    ),
    "libsqlite3-sys": (
        "sqlite",
        "blessing",
        "sqlite3/sqlite3.h",
        "SQLITE_VERSION",
        None,
    ),
    "libz-sys": ("zlib", "Zlib", "src/zlib/zlib.h", "ZLIB_VERSION", "src/zlib/LICENSE"),
}
NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice|unlicense", re.IGNORECASE)
INSIDE_DUCKDB = Path(__file__).with_name("duckdb.toml")


@dataclass(eq=False)
class Component:
    name: str
    # Empty where it is not known.
    version: str
    # As SPDX spells it, where it can.
    licence: str | None
    # The type of its package URL, or none for Skep's own crates.
    kind: str | None
    sha256: str | None = None
    notices: list[str] = field(default_factory=list)
    needs: set["Component"] = field(default_factory=set)
    # The prebuilt library that it is compiled into.
    inside: "Component | None" = None
    note: str | None = None


def read(notice: Path) -> str:
    return notice.read_text(encoding="utf-8", errors="replace")


def cargo(source: Path, *arguments: str) -> str:
    return subprocess.check_output(
        ["cargo", "--quiet", "--color=never", "--locked", *arguments],
        cwd=source,
        text=True,
    )


def edges(source: Path) -> set[tuple[tuple[str, str], tuple[str, str]]]:
    """Each linked crate and a crate that it needs. `cargo metadata` would add the tests' features."""
    found = set()
    for program, features in PROGRAMS.items():
        path: list[tuple[str, str]] = []
        tree = cargo(
            source,
            "tree",
            "--package",
            program,
            *features,
            "--edges=normal,no-proc-macro",
            "--prefix=depth",
        )
        for depth, name, version in re.findall(
            r"^(\d+)(\S+) v(\S+)", tree, re.MULTILINE
        ):
            path[int(depth) :] = [(name, version)]
            if len(path) > 1:
                found.add((path[-2], path[-1]))
    return found


def vendored(crate: str, folder: Path) -> Component:
    name, licence, header, macro, notice = VENDORED[crate]
    [version] = re.findall(
        rf'^#define {macro} +"(.+)"', (folder / header).read_text(), re.MULTILINE
    )
    return Component(
        name,
        version,
        licence,
        "generic",
        notices=[read(folder / notice)] if notice else [],
    )


def third_party_folders(archive: Path) -> set[str]:
    with tarfile.open(archive) as source:
        names = "\n".join(source.getnames())
    return set(re.findall(r"/third_party/([^/\n]+)/", names))


def namespaces(library: Path) -> set[str]:
    """DuckDB moves most of the libraries that it takes in to a namespace duckdb_*."""
    symbols = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", "--no-sort", library], text=True
    )
    # A mangled name gives the length of each of its parts.
    return {
        rest[: int(length)]
        for length, rest in re.findall(r" _ZNK?(\d+)(duckdb_\w+)", symbols)
    }


def inside_duckdb(whole: Component, library: Path, crate: Path) -> list[Component]:
    """Exits unless the list is for this version, and has all that the source and the symbols show."""
    listed = tomllib.loads(INSIDE_DUCKDB.read_text(encoding="utf-8"))
    faults = []
    if whole.version != listed["version"]:
        faults.append(f"it is for DuckDB {listed['version']}, not {whole.version}")
    for key, found in (
        ("folder", third_party_folders(crate / "duckdb.tar.gz")),
        ("namespace", namespaces(library)),
    ):
        credited = {it.get(key) for it in listed["library"]}
        faults += [f"it lacks the {key} {name}" for name in sorted(found - credited)]
    if faults:
        sys.exit(
            f"{INSIDE_DUCKDB} does not credit what is inside DuckDB: {', and '.join(faults)}; "
            "update it as its first lines say"
        )
    return [
        Component(
            it["name"],
            it.get("version", ""),
            it.get("licence"),
            "generic",
            notices=[listed["texts"][path] for path in it["notices"]],
            inside=whole,
            note=it.get("note"),
        )
        for it in listed["library"]
    ]


def duckdb(library: Path, notice: Path) -> Component:
    ask = ctypes.CDLL(str(library)).duckdb_library_version
    ask.restype = ctypes.c_char_p
    return Component(
        "libduckdb",
        ask().decode().removeprefix("v"),
        "MIT",
        "generic",
        notices=[read(notice)],
    )


def find(source: Path, tree: Path) -> list[Component]:
    linked = edges(source)
    wanted = {crate for edge in linked for crate in edge}
    locked = tomllib.loads((source / "Cargo.lock").read_text())["package"]
    digests = {(it["name"], it["version"]): it.get("checksum") for it in locked}
    crates = {}
    libraries = []
    for package in json.loads(cargo(source, "metadata", "--format-version=1"))[
        "packages"
    ]:
        name, version = key = package["name"], package["version"]
        if key not in wanted:
            continue
        folder = Path(package["manifest_path"]).parent
        # Older crates write a slash for OR.
        licence = package["license"] and re.sub(r" */ *", " OR ", package["license"])
        notices = [
            read(it)
            for it in sorted(folder.iterdir())
            if NOTICE.match(it.name) and it.is_file()
        ]
        crates[key] = Component(
            name, version, licence, package["source"] and "cargo", digests[key], notices
        )
        if name in VENDORED:
            libraries.append(vendored(name, folder))
            crates[key].needs.add(libraries[-1])
        elif name == "libduckdb-sys":
            library = tree / "lib/skep/libduckdb.so"
            whole = duckdb(library, tree / "share/doc/skep/LICENSE.duckdb")
            libraries += [whole, *inside_duckdb(whole, library, folder)]
            crates[key].needs.add(whole)
    for user, used in linked:
        crates[user].needs.add(crates[used])
    return sorted([*crates.values(), *libraries], key=lambda it: (it.name, it.version))
