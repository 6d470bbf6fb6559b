"""What scripts/release makes of the debug programs."""

import gzip
import hashlib
import json
import re
import shlex
import shutil
import tarfile
import tempfile
import tomllib
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checkout import (
    CACHE,
    MAKER,
    PROGRAMS,
    PROJECT,
    TAG,
    VERSION,
    Checkout,
    attempt,
    succeeded,
)

INSTALLED = ["libduckdb.so", "skep", "skep-bee", "skep-oracle"]
DUCKDB: str = tomllib.loads((PROJECT / "scripts/packaging/duckdb.toml").read_text())[
    "version"
]


def digests(folder: Path) -> dict[str, str]:
    return {
        it.name: hashlib.sha256(it.read_bytes()).hexdigest() for it in folder.iterdir()
    }


def only(folder: Path, pattern: str) -> Path:
    [found] = folder.glob(pattern)
    return found


def small_programs(folder: Path, duckdb: str = DUCKDB, symbol: str = "own") -> Path:
    """Where only names and versions matter, these are quicker to pack."""
    folder.mkdir()
    (folder / "skep").write_text(
        f'#!/bin/sh\nexec {shlex.quote(str(PROGRAMS / "skep"))} "$@"\n'
    )
    for name in "skep-bee", "skep-oracle":
        shutil.copy("/bin/true", folder / name)
    library = f'int {symbol}; const char *duckdb_library_version(void) {{ return "v{duckdb}"; }}'
    succeeded(
        attempt(
            "cc",
            "-shared",
            "-fPIC",
            "-xc",
            "-",
            "-o",
            folder / "libduckdb.so",
            stdin=library,
        )
    )
    return folder


class Assets(unittest.TestCase):
    folder: Path
    it: Checkout

    @classmethod
    def setUpClass(cls) -> None:
        """Releases one tag from two clones that differ in all that should not matter, and makes a snapshot."""
        cls.folder = folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.it, other = Checkout(folder / "a"), Checkout(folder / "another place")
        cls.it.create()
        cls.it.tag()
        cls.it.git("clone", ".", other.repo)
        (other.repo / "docs/untracked.md").touch()
        other.git("config", "tar.umask", "077")
        other.env |= {
            "TZ": "XXX-9",
            "COLUMNS": "40",
            "DPKG_DEB_THREADS_MAX": "1",
            "TAR_OPTIONS": "--exclude=*.md",
            "CARGO_PROFILE_RELEASE_LTO": "off",
        }
        programs = shlex.join(str(PROGRAMS / name) for name in INSTALLED[1:])
        for checkout in cls.it, other:
            seen = shlex.quote(str(checkout.folder / "environment"))
            checkout.mock_cargo(
                build=f'env >{seen}; mkdir -p "$CARGO_TARGET_DIR/release"; cp {programs} "$CARGO_TARGET_DIR/release"'
            )

        signed: list[str | Path] = [
            TAG,
            "--fast",
            "--key",
            cls.it.key,
            "--signers",
            cls.it.signers,
            "--out",
        ]
        with ThreadPoolExecutor() as pool:
            runs = [
                pool.submit(cls.it.release, *signed, folder / "first"),
                pool.submit(other.release, *signed, folder / "second", umask="077"),
                pool.submit(
                    cls.it.release,
                    "--snapshot",
                    "--programs",
                    small_programs(folder / "small"),
                ),
            ]
        for run in runs:
            succeeded(run.result())
        succeeded(
            attempt(
                "dpkg-deb", "--raw-extract", only(folder, "first/*.deb"), folder / "deb"
            )
        )

    def test_two_packagings_of_the_same_programs_give_the_same_bytes(self) -> None:
        first = digests(self.folder / "first")
        self.assertEqual(len(first), 7)
        self.assertEqual(first, digests(self.folder / "second"))

    def test_the_build_gets_no_setting_of_the_callers_and_has_its_paths_remapped(
        self,
    ) -> None:
        lines = (self.folder / "another place/environment").read_text().split("\n")
        seen = dict(line.split("=", 1) for line in lines if line)
        self.assertNotIn("CARGO_PROFILE_RELEASE_LTO", seen)
        self.assertEqual(
            seen["SOURCE_DATE_EPOCH"], self.it.git("log", "-1", "--format=%ct")
        )
        for name in "PWD", "CARGO_HOME", "CARGO_TARGET_DIR":
            self.assertIn(
                f"--remap-path-prefix={seen[name]}=", seen["CARGO_ENCODED_RUSTFLAGS"]
            )
            self.assertIn(f"-ffile-prefix-map={seen[name]}=", seen["CFLAGS"])

    def test_security_mds_commands_accept_a_download_and_refuse_an_altered_one(
        self,
    ) -> None:
        section = (
            (PROJECT / "SECURITY.md").read_text().split("## Verifying a download")[1]
        )
        commands = section.split("```sh\n")[1].split("```")[0]
        download = self.folder / "download"
        download.mkdir()
        for name in "SHA256SUMS", "SHA256SUMS.sig", "manifest.json":
            shutil.copy(self.folder / "first" / name, download)
        shutil.copy(self.it.signers, download / "allowed_signers")

        def verifies() -> bool:
            return attempt("sh", "-c", commands, cwd=download).returncode == 0

        self.assertTrue(verifies())
        (download / "manifest.json").write_text("{}")
        self.assertFalse(verifies())
        (download / "SHA256SUMS").write_text(
            succeeded(attempt("sha256sum", "manifest.json", cwd=download))
        )
        self.assertFalse(verifies())

    def test_the_sums_and_the_manifest_cover_every_file(self) -> None:
        files = digests(self.folder / "first")
        del files["SHA256SUMS"], files["SHA256SUMS.sig"]
        sums = (self.folder / "first/SHA256SUMS").read_text()
        self.assertEqual(
            sums, "".join(f"{files[name]}  {name}\n" for name in sorted(files))
        )
        del files["manifest.json"]
        manifest = json.loads((self.folder / "first/manifest.json").read_text())
        for key, expected in (
            ("assets", files),
            ("programs", digests(self.folder / "deb/usr/lib/skep")),
        ):
            self.assertEqual(
                {it["name"]: it["sha256"] for it in manifest[key]}, expected
            )
        self.assertEqual(
            [
                manifest[key]
                for key in ("version", "tag", "commit", "built_from_commit")
            ],
            [VERSION, TAG, self.it.git("rev-parse", "HEAD"), True],
        )

    def test_a_snapshot_says_what_it_is_and_sorts_before_the_release(self) -> None:
        snapshot = only(self.it.repo, "target/dist/*")
        manifest = json.loads((snapshot / "manifest.json").read_text())
        self.assertEqual(
            (manifest["tag"], manifest["built_from_commit"]), (None, False)
        )
        self.assertFalse((snapshot / "SHA256SUMS.sig").exists())
        version = succeeded(
            attempt("dpkg-deb", "--field", only(snapshot, "*.deb"), "Version")
        )
        succeeded(attempt("dpkg", "--compare-versions", version, "lt", VERSION))

    def test_the_source_archive_holds_the_commit(self) -> None:
        with tarfile.open(only(self.folder, "second/*-source.tar.gz")) as archive:
            names = {it.name.split("/", 1)[1] for it in archive if not it.isdir()}
        self.assertEqual(names, set(self.it.git("ls-files", "-z").split("\0")) - {""})

    def test_a_mission_and_a_query_run_from_the_unpacked_archive(self) -> None:
        prefix, repo = self.folder / "prefix", self.folder / "project"
        prefix.mkdir()
        succeeded(
            attempt(
                "tar",
                "-xf",
                only(self.folder, "first/*-linux.tar.gz"),
                "--strip-components=1",
                "-C",
                prefix,
            )
        )
        self.it.git("init", repo)
        self.it.git("-C", repo, "commit", "--allow-empty", "--message=Begin")
        home = self.folder / "state"
        env = {
            "PATH": f"{prefix}/bin:/usr/bin:/bin",
            "HOME": str(self.folder / "home"),
            "SKEP_HOME": str(home),
        }
        # The brain leaves by itself, and holds its lock until then.
        self.addCleanup(attempt, "flock", "--wait=60", home / "brain.lock", "true")
        succeeded(
            attempt(
                "skep",
                "run",
                "--check",
                "test -e new",
                "--",
                "touch",
                "new",
                cwd=repo,
                env=env,
            )
        )
        answer = succeeded(
            attempt(
                "skep",
                "sql",
                "--json",
                "SELECT status FROM missions",
                cwd=repo,
                env=env,
            )
        )
        self.assertEqual(json.loads(answer)["rows"], [["succeeded"]])

    def test_the_package_holds_the_unit_the_profile_and_the_completions(self) -> None:
        usr = self.folder / "deb/usr"
        self.assertEqual(
            (usr / "bin/skep").resolve(), (usr / "lib/skep/skep").resolve()
        )
        self.assertEqual(
            sorted(it.name for it in (usr / "lib/skep").iterdir()), INSTALLED
        )
        self.assertIn(
            "\nExecStart=/usr/bin/skep serve\n",
            (usr / "lib/systemd/system/skep.service").read_text(),
        )
        for path, words in {
            "lib/sysusers.d/skep.conf": "\nu skep ",
            "share/apparmor/extra-profiles/skep-bwrap": "userns,",
            "share/bash-completion/completions/skep": "complete -F _skep",
            "share/zsh/vendor-completions/_skep": "#compdef skep",
            "share/fish/vendor_completions.d/skep.fish": "complete -c skep",
            "share/doc/skep/THIRD-PARTY": "LINKING EXCEPTION",
        }.items():
            self.assertIn(words, (usr / path).read_text(), path)
        control = (self.folder / "deb/DEBIAN/control").read_text()
        self.assertIn(f"\nMaintainer: Maker <{MAKER}>\n", control)
        self.assertRegex(
            control, r"\nDepends: libc6 \(>= .*libstdc\+\+6.*bubblewrap \(>= \d"
        )

    def test_every_command_has_a_manual_page_with_every_word_of_its_help(self) -> None:
        pages = {
            it.name.removesuffix(".1.gz"): it
            for it in (self.folder / "deb/usr/share/man/man1").iterdir()
        }
        self.assertLessEqual({"skep", "skep-run", "skep-token-create"}, set(pages))
        for name, page in pages.items():
            roff = gzip.decompress(page.read_bytes()).decode()
            shown = attempt("groff", "-man", "-Tutf8", "-ww", "-P-cbou", stdin=roff)
            self.assertEqual((shown.returncode, shown.stderr), (0, ""), name)
            told = succeeded(
                attempt(PROGRAMS / "skep", *name.split("-")[1:], "--help", env={})
            )
            self.assertEqual(
                set(told.lower().replace(":", " ").split())
                - set(shown.stdout.lower().replace(":", " ").split())
                - {"usage"},
                set(),
                name,
            )
            self.assertLessEqual(
                set(re.findall(r"(skep[\w-]*)\(1\)", shown.stdout)), set(pages)
            )

    def test_the_sbom_is_valid_and_lists_what_is_linked_and_no_more(self) -> None:
        file = only(self.folder, "first/*.spdx.json")
        succeeded(attempt(CACHE / "release-checks/bin/pyspdxtools", "--infile", file))
        names = {it["name"] for it in json.loads(file.read_text())["packages"]}
        self.assertLessEqual(
            {
                "skep",
                "skep-bee",
                "skep-oracle",
                "tokio",
                "libduckdb",
                "libgit2",
                "sqlite",
                "zlib",
            },
            names,
        )
        self.assertEqual(
            names & {"skep-tests", "proptest", "protox", "windows-sys"}, set()
        )

    def test_the_libraries_inside_duckdb_are_in_the_sbom_and_have_their_notices(
        self,
    ) -> None:
        sbom = json.loads(only(self.folder, "first/*.spdx.json").read_text())
        names = {it["SPDXID"]: it["name"] for it in sbom["packages"]}
        self.assertEqual(len(names), len(sbom["packages"]))
        contained = {
            (names[it["spdxElementId"]], names[it["relatedSpdxElement"]])
            for it in sbom["relationships"]
            if it["relationshipType"] == "CONTAINS"
        }
        notices = (self.folder / "deb/usr/share/doc/skep/THIRD-PARTY").read_text()
        for name, words in {
            "fmt": "Victor Zverovich",
            "jemalloc": "Jason Evans",
            "mbedtls": "The Mbed TLS Contributors",
            "re2": "The RE2 Authors",
            "unicode-cldr": "gives no licence or notice",
        }.items():
            self.assertIn(("libduckdb", name), contained)
            self.assertRegex(notices, rf"=\n{name} .*in libduckdb\n[^=]*{words}")

    def test_a_duckdb_with_another_version_or_an_uncredited_library_is_refused(
        self,
    ) -> None:
        programs = small_programs(
            self.folder / "newer", "99.0.0", "_ZN12duckdb_novel5countE"
        )
        out = self.folder / "refused"
        ran = self.it.release("--snapshot", "--programs", programs, "--out", out)
        self.assertIn(
            f"it is for DuckDB {DUCKDB}, not 99.0.0, and it lacks the namespace duckdb_novel;",
            ran.stderr,
        )
        self.assertEqual((ran.returncode, out.exists()), (1, False))
