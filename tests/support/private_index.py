"""A package index for pip, uv and npm that requires a password."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from tests.support.sites import Site

USER, PASSWORD = "deploy", "only-the-proxy-knows"
AUTHORIZATION = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


class PrivateIndex(Site):
    """Python's simple API is under /simple, and npm's registry under /npm."""

    def __init__(self, tls=True):
        super().__init__(self._respond, tls)
        self.is_open = False  # while a test makes its first lock file
        self._pages, self._npm_versions = {}, {}

    def publish(self, name, version, **constants):
        """Adds a release, in both languages, of a module that defines `constants`."""
        wheel = _wheel(name, version, "".join(f"{k} = {v}\n" for k, v in constants.items()))
        path = f"/files/{name}-{version}-py3-none-any.whl"
        link = f'<a href="{path}#sha256={hashlib.sha256(wheel).hexdigest()}">{path[7:]}</a>'
        links, _ = self._pages.get(f"/simple/{name}/", (b"<!DOCTYPE html>", None))
        self._pages[f"/simple/{name}/"] = links + link.encode(), "text/html"
        self._pages[path] = wheel, "application/octet-stream"

        manifest = {"name": name, "version": version}
        source = f"module.exports = {json.dumps(constants)}"
        tarball = _tarball({"package.json": json.dumps(manifest), "index.js": source})
        path = f"/npm/{name}/-/{name}-{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        versions = self._npm_versions.setdefault(name, {})
        versions[version] = manifest | {
            "dist": {"tarball": self.url + path, "integrity": integrity}
        }
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self._pages[f"/npm/{name}"] = json.dumps(listing).encode(), "application/json"
        self._pages[path] = tarball, "application/octet-stream"

    def _respond(self, request):
        request.read_body()
        if request.seen.authorization != [AUTHORIZATION] and not self.is_open:
            request.reply(401, b"", {"WWW-Authenticate": 'Basic realm="index"'})
        elif page := self._pages.get(request.path):
            request.reply(200, page[0], {"Content-Type": page[1], "Cache-Control": "no-cache"})
        else:
            request.reply(404, b"")


def _wheel(name, version, source):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return data.getvalue()


def _tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()
