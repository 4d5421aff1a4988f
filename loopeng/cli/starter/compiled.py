"""Detects the commands of a Go or Rust project. Compiling their tests also checks the types."""

import re

from loopeng.cli.starter.folder import Folder, Toolchain

_CI = ("/.github/workflows/", "/.gitea/workflows/", "/.gitlab-ci.yml", "/Makefile", "/justfile")
_GO_MODULE = r"(?m)^[ \t]*(?:require[ \t]+)?([\w./-]+) v\d(?!.*// indirect)"


def find_go(folder: Folder) -> Toolchain | None:
    if "go.mod" not in folder.files:
        return None
    has_tests, profile = bool(folder.find("*_test.go")), '"$TMPDIR/coverage"'
    measure = f"go test -coverprofile={profile} ./... && go tool cover -func={profile}"
    return Toolchain(
        "go",
        "go mod download",
        ("go.mod", "go.sum", "go.work"),
        tests="go test ./..." if has_tests else None,
        lint="golangci-lint run" if folder.find("/.golangci.*") else "go vet ./...",
        upgrade=None if folder.find("/vendor/modules.txt") else "go get -u ./... && go mod tidy",
        coverage=measure if has_tests else None,
        packages=dict.fromkeys(re.findall(_GO_MODULE, folder.text("go.mod")), "go.mod"),
    )


def find_rust(folder: Folder) -> Toolchain | None:
    if "Cargo.toml" not in folder.files:
        return None
    is_locked = "Cargo.lock" in folder.files
    scope = "--offline --workspace" if folder.manifest("Cargo.toml")["workspace"] else "--offline"
    has_settings = folder.find("/clippy.toml", "/.clippy.toml")
    uses_clippy = has_settings or folder.mentions(r"\bclippy\b", "Cargo.toml", *folder.find(*_CI))
    return Toolchain(
        "cargo",
        "cargo fetch --locked" if is_locked else "cargo fetch",
        ("Cargo.toml", "Cargo.lock", ".cargo/") if is_locked else (),
        tests=f"cargo test {scope}",
        lint=f"cargo clippy {scope} --all-targets -- -D warnings" if uses_clippy else None,
        upgrade="cargo update" if is_locked else None,
        packages=_crates(folder),
    )


def _crates(folder: Folder) -> dict[str, str]:
    found: dict[str, str] = {}
    for file, manifest in folder.workspace("Cargo.toml"):
        shared = manifest["workspace"]["dependencies"]
        for table in (manifest["dependencies"], manifest["dev-dependencies"], shared):
            for name in (name for name in table.names if not table[name]["optional"]):
                features = (f"{name}[{one}]" for one in table[name]["features"].names)
                found = dict.fromkeys((name.replace("_", "-"), *features), file) | found
    return found
