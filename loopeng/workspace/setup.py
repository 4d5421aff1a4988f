"""Runs a loop's `setup` at the base, and caches its files for every later checkout."""

import glob
import mmap
import os
import re
from collections.abc import Iterable
from pathlib import Path

from loopeng.domain.errors import ActionRequired
from loopeng.domain.globs import Globs
from loopeng.domain.loop import Setup
from loopeng.domain.run import CheckResult
from loopeng.domain.text import digest
from loopeng.workspace import files, snapshot, submodules
from loopeng.workspace.environment import Environments
from loopeng.workspace.git import split_records
from loopeng.workspace.secrets import Secrets
from loopeng.workspace.worktree import Worktree

_LOGIN_REFUSED = re.compile(
    r"(?i)(?<![\w./-])E?401(?![\w.-]\w)|unauthori[sz]ed|authentication failed"
)


class Installer:
    def __init__(self, setup: Setup, environments: Environments, worktree: Worktree) -> None:
        self._setup = setup
        self._environments = environments
        self._worktree = worktree
        self._cached_commit = worktree.base.commit  # every checkout starts with its `setup` result
        self._failures: dict[str, CheckResult] = {}  # by commit; these ran with the secrets
        self._can_run_twice = True

    def at_base(self) -> CheckResult | None:
        """Runs `setup` with the secrets. Returns None if a cached result is still valid."""
        cache, result = self._cache_path(), None
        if not _is_whole(cache):
            result = self._run_and_cache(self._worktree.base.commit, cache)
            if not result.passed:
                return result
        cache.parent.touch()  # the least recently used cache is removed first
        self._use_setup_result(cache)
        return result

    def after_prepare(self, commit: str) -> None:
        """Runs `setup` with the secrets on the commit from `prepare`, and uses that result."""
        if self._environments.has_secrets and self._is_affected_by(commit):
            cache = self._worktree.staging.folder / "prepared" / "setup"
            if (result := self._run_and_cache(commit, cache)).passed:
                self._cached_commit = commit
                self._use_setup_result(cache)
            elif _LOGIN_REFUSED.search(result.output):
                raise ActionRequired(
                    f"after `prepare`, a server refused a login; check the repository's `secrets`. "
                    f"With them, {result.failure_message}"
                )
            else:  # the maker may be able to fix a version that does not install
                self._failures[commit] = result

    def on_candidate(self, commit: str) -> CheckResult | None:
        """Runs `setup` again without secrets. Returns None if the commit does not affect it."""
        if commit in self._failures or not self._is_affected_by(commit):
            return self._failures.get(commit)
        result = self._run_again(commit)
        if not result.passed and self._environments.has_secrets:
            self.refuse_unless_repeatable()  # otherwise the maker would be blamed for the failure
            self._worktree.reset(commit)
            return result.with_note("on a maker's change `setup` has no secrets; use `credentials`")
        return result

    def refuse_if_no_change_can_pass(self) -> None:
        """Raises early if `setup` needs secrets but has no `inputs`, so runs on every change."""
        if self._setup.inputs is None and self._environments.has_secrets:
            self.refuse_unless_repeatable()

    def refuse_unless_repeatable(self) -> None:
        """Raises if `setup` fails without secrets on a commit where it passed with them."""
        self._worktree.reset(self._cached_commit)
        if not (result := self._run_again(self._cached_commit)).passed:
            raise ActionRequired(
                "`setup` cannot run twice, as it must for a change, when it has no secrets; "
                f"make it repeatable, or use `credentials`. The second time, "
                f"{result.failure_message}"
            )

    def _is_affected_by(self, commit: str) -> bool:
        changed = self._worktree.staging.changed(self._cached_commit, commit)
        if self._setup.inputs is None:
            return bool(changed)
        moves_a_pin = any(submodules.GITLINK in about[:2] for about in changed.values())
        return moves_a_pin or bool(self._inputs_among(changed))

    def _run_and_cache(self, commit: str, cache: Path) -> CheckResult:
        self._worktree.reset(commit)
        result = self._run_with_fallback(commit, has_secrets=True)
        if result.passed:
            _remove_files_with(Secrets(self._environments.secrets()), self._worktree.home)
            self._move_to_cache(cache)
        return result

    def _run_again(self, commit: str) -> CheckResult:
        result = self._run_with_fallback(commit, has_secrets=False)
        self._worktree.restore_tracked()
        return result

    def _run_with_fallback(self, commit: str, has_secrets: bool) -> CheckResult:
        """Runs `setup` over the cached result. If that fails, runs it again from scratch."""
        # A command such as `mkdir ~/venv` fails when its result is already there.
        worktree, over_cache = self._worktree, None
        if worktree.setup_result and self._can_run_twice:
            self._forget_deleted(commit)
            if (over_cache := self._run(has_secrets)).passed:
                return over_cache
            worktree.reset(commit)
        if worktree.setup_result:
            self._clear()
        result = self._run(has_secrets)
        if over_cache and result.passed:
            self._can_run_twice = False
        # The run from scratch may have failed only because it had no secrets.
        lacks_secrets = self._environments.has_secrets and not has_secrets
        return over_cache if over_cache and lacks_secrets and not result.passed else result

    def _use_setup_result(self, cache: Path) -> None:
        untracked = split_records((cache / "untracked").read_bytes())
        self._worktree.use_setup_result(cache / "box", untracked)

    def _clear(self) -> None:
        files.remove(*self._made())
        self._worktree.home.mkdir()

    def _forget_deleted(self, commit: str) -> None:
        """Removes what was built from deleted files, or `setup` would install them again."""
        worktree, staging = self._worktree, self._worktree.staging
        changed = staging.changed(worktree.base.commit, commit)
        deleted = [path for path, (_, mode, *_) in changed.items() if not mode.strip("0")]
        if deleted and not self._environments.has_secrets:
            self._clear()
        elif deleted:  # files fetched with secrets cannot be fetched again, so remove only copies
            for path in deleted:
                content = staging.git("cat-file", "blob", f"{worktree.base.commit}:{path}")
                _remove_copies(worktree, Path(path).name, content)

    def _run(self, has_secrets: bool) -> CheckResult:
        with self._environments.for_setup(has_secrets) as environment:
            return environment.run(self._setup.run).as_check("setup")

    def _inputs_among(self, paths: Iterable[str]) -> list[str]:
        wanted = Globs(self._setup.inputs or ())
        return [path for path in paths if wanted.match(path)]

    def _made(self) -> list[Path]:
        """Returns everything that `setup` has created: the home, and the untracked files."""
        untracked = self._worktree.untracked("--directory")
        return [self._worktree.home, *(self._worktree.path / path for path in untracked)]

    def _cache_path(self) -> Path:
        staging, sandbox = self._worktree.staging, self._worktree.sandbox
        if self._setup.inputs is None:
            return staging.folder / "setup" / "once"
        base = self._worktree.base_tree
        inputs = {path: base.entry(path) for path in self._inputs_among(base)}
        if self._setup.inputs and not inputs:
            raise ActionRequired(
                "`setup.inputs` matches no committed file; fix it in the loop file"
            )
        # `inputs` cannot name a file in a submodule, so every submodule's commit is an input.
        parts = self._worktree.fetch()
        filled = [(part.path, part.commit) for part in parts[1:]]
        with_lfs = [part.path for part in parts if part.lfs_files]
        fetched = [*submodules.pins_in(base).items(), *filled, *with_lfs]
        made_from = digest(
            *(self._setup.run, inputs, self._environments.vars, self._worktree.repo.secrets),
            *(self._environments.setup_network, staging.folder, sandbox.name, sandbox.tools),
            *fetched,
        )
        return staging.mirror.home / "setups" / staging.folder.name / made_from

    def _move_to_cache(self, cache: Path) -> None:
        """Moves what `setup` created from the worktree to `cache`, atomically."""
        worktree = self._worktree
        # List files, not folders, so that what a maker adds to such a folder is committed.
        untracked = worktree.untracked("--exclude-standard")
        files.remove(cache.parent)  # the result for earlier inputs
        draft = cache.with_name("draft")
        for made in self._made():
            target = draft / "box" / made.relative_to(worktree.root)
            target.parent.mkdir(parents=True, exist_ok=True)
            made.rename(target)
        (draft / "untracked").write_bytes(os.fsencode("".join(f"{path}\0" for path in untracked)))
        draft.rename(cache)
        _proof_of(cache).touch()


def _proof_of(cache: Path) -> Path:
    """Returns the file whose presence says that the cache is as `setup` left it."""
    return cache.with_name(f"sizes-{snapshot.sizes_below(cache)}")


def _is_whole(cache: Path) -> bool:
    return cache.exists() and _proof_of(cache).exists()


def _remove_copies(worktree: Worktree, name: str, content: bytes) -> None:
    for copy in worktree.root.rglob(glob.escape(name)) if content else ():
        if copy.is_file() and not copy.is_symlink() and copy.read_bytes() == content:
            copy.unlink()


def _remove_files_with(secrets: Secrets, home: Path) -> None:
    for folder, _, names in os.walk(home) if secrets else ():
        for path in (Path(folder, name) for name in names):
            if path.is_symlink() or not path.is_file() or not path.stat().st_size:
                continue
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                if secrets.found_in(data):
                    path.unlink()
