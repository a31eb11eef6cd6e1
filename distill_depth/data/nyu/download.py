"""Fetching public data sets, with resume and verification."""

import hashlib
import http.client
import shutil
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

from distill_depth.errors import UserError, unknown_name
from distill_depth.io.folders import PathLike
from distill_depth.progress import counting, say

ATTEMPTS = 4
"""How many times in a row a connection may fail without bringing a byte."""
PAUSE_SECONDS = 1.0

_BLOCK = 10**6


class RemoteFile(NamedTuple):
    url: str
    size: int
    sha256: str


_NYU = "https://horatio.cs.nyu.edu/mit/silberman"
DOWNLOADS = {
    "nyu": (
        RemoteFile(
            f"{_NYU}/indoor_seg_sup/splits.mat",
            2626,
            "6e081404491a8bfba2f066beaa9713ef6046f9007aa5f799f2a350506a580cee",
        ),
        RemoteFile(
            f"{_NYU}/nyu_depth_v2/nyu_depth_v2_labeled.mat",
            2_972_037_809,
            "2d724b0c0ab358aa1ce5df855e5bd14a2279ab7202efe22f32a30d612dcb86aa",
        ),
    )
}


def download_data(name: str, out: PathLike, mirror: str | None = None) -> Path:
    """Fetch a public data set, or continue fetching it, into a folder that `data=` accepts.

    `mirror` is the address of a folder that holds the same files.
    """
    out = Path(out)
    if name not in DOWNLOADS:
        raise unknown_name("data set", name, DOWNLOADS)
    if mirror and not mirror.startswith(("http://", "https://")):
        raise UserError(f"The mirror must begin with http:// or https://, unlike '{mirror}'.")
    out.mkdir(parents=True, exist_ok=True)
    for remote in DOWNLOADS[name]:
        file = remote.url.rpartition("/")[2]
        _fetch(
            remote._replace(url=f"{mirror.rstrip('/')}/{file}") if mirror else remote, out / file
        )
    return out


def _fetch(remote: RemoteFile, path: Path) -> None:
    if path.exists():
        if not _is_genuine(path, remote):
            raise UserError(f"{path} exists, but is not the official file. Move it away first.")
        return
    partial = path.with_name(f"{path.name}.part")
    partial.touch()
    if (needed := remote.size - partial.stat().st_size) > shutil.disk_usage(partial).free:
        raise UserError(f"{path.parent} needs {needed / 1e9:.1f} GB free for {path.name}.")
    failures = 0
    while (before := partial.stat().st_size) < remote.size:
        fault = _receive(remote, partial)
        failures = 0 if partial.stat().st_size > before else failures + 1
        if failures == ATTEMPTS:
            raise UserError(f"Cannot download {remote.url}: {fault}. Run this again to continue.")
        time.sleep(failures * PAUSE_SECONDS)
    if not _is_genuine(partial, remote):
        partial.unlink()
        raise UserError(f"What came from {remote.url} has the wrong checksum, and was deleted.")
    partial.replace(path)


def _receive(remote: RemoteFile, partial: Path) -> str:
    """Append what one connection brings, and say why it ended."""
    have = partial.stat().st_size
    request = urllib.request.Request(
        remote.url, headers={"Range": f"bytes={have}-"} if have else {}
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            # A server that cannot resume sends all of it again.
            at = have if response.status == http.client.PARTIAL_CONTENT else 0
            with (
                partial.open("rb+") as file,
                counting(f"{partial.stem} (MB)", remote.size // _BLOCK) as advance,
            ):
                file.seek(at)
                advance(at // _BLOCK)
                while block := response.read(min(_BLOCK, remote.size - file.tell())):
                    file.write(block)
                    advance(1)
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        ConnectionError,
        TimeoutError,
    ) as error:
        return str(error)
    return "the server sent too little"


def _is_genuine(path: Path, remote: RemoteFile) -> bool:
    say(f"Verifying {path.name}")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == remote.sha256
