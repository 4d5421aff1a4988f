"""Commits with submodules and LFS files, made without a clone or a filter."""

import hashlib

from tests.support.programs import need

LFS_RULE = "*.bin filter=lfs diff=lfs merge=lfs -text\n"


def pin(repo, path, url, commit, **settings):
    """Adds a submodule, or moves it, and returns the new commit of `repo`."""
    for key, value in {"path": path, "url": url, **settings}.items():
        repo.git("config", "--file=.gitmodules", "--", f"submodule.{path}.{key}", value)
    (repo.path / path).mkdir(parents=True, exist_ok=True)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    return repo.commit(message=f"Pin {path}")


def store_in_lfs(repo, path, content):
    """Commits a pointer, and returns where the repository keeps the content."""
    need("git-lfs")
    oid = hashlib.sha256(content.encode()).hexdigest()
    kept = f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
    repo.commit({".gitattributes": LFS_RULE, path: pointer, kept: content})
    return repo.path / kept
