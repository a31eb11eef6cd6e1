"""The messages of ROS 1 bags, ROS 2 bags and MCAP files, from first to last.

Libraries go by a file's index, which a recording that was cut off lacks. These read straight on.
"""

import bz2
import io
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from distill_depth.errors import UserError
from distill_depth.io.folders import natural_order

SUFFIXES = (".bag", ".db3", ".mcap")
_LARGEST_RECORD = 1 << 30


class Message(NamedTuple):
    topic: str
    kind: str
    """Its type without the package, such as `Image`."""
    seconds: float
    """When it was recorded."""
    read: Callable[[], Any]


class CutShort(Exception):
    """The file ends, or is damaged, in the middle of a record."""


def bag_files(path: Path) -> list[Path]:
    """A bag, or the parts in a ROS 2 bag's folder."""
    if not path.is_dir():
        return [path] * (path.suffix.lower() in SUFFIXES)
    inside = [file for file in path.glob("[!.]*") if not file.name.startswith("metadata.")]
    if all(file.suffix.lower() in SUFFIXES for file in inside) or (path / "metadata.yaml").exists():
        parts = (file for file in inside if file.suffix.lower() in SUFFIXES)
        return sorted(parts, key=lambda file: natural_order(file.name))
    return []


def messages(path: Path) -> Iterator[Message]:
    for file in bag_files(path):
        read = {".bag": _ros1, ".db3": _sqlite, ".mcap": _mcap}[file.suffix.lower()]
        try:
            yield from read(file)
        except (UserError, MemoryError):
            raise
        except Exception as error:  # the parsers' and decompressors' errors share no base
            raise CutShort(file) from error


def _message(
    topic: str, kind: str, definition: str | None, nanoseconds: int, data: bytes
) -> Message:
    """A ROS 1 message comes with its `definition`. ROS 2's are the standard ones."""

    def read() -> Any:
        try:
            return _decoder(kind, definition)(data)
        except Exception as error:
            raise UserError(f"A {kind} message on {topic} cannot be read: {error}") from error

    return Message(topic, kind.rpartition("/")[2], nanoseconds / 1e9, read)


@cache
def _decoder(kind: str, definition: str | None) -> Callable[[bytes], Any]:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    name = kind if "/msg/" in kind else kind.replace("/", "/msg/")
    if definition is None:
        return partial(get_typestore(Stores.LATEST).deserialize_cdr, typename=name)
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition, name))
    return partial(store.deserialize_ros1, typename=name)


def _ros1(file: Path) -> Iterator[Message]:
    from lz4.frame import decompress

    unpack: dict[bytes, Any] = {b"none": bytes, b"bz2": bz2.decompress, b"lz4": decompress}
    topics: dict[bytes, tuple[str, str, str]] = {}

    def records(stream: BinaryIO) -> Iterator[Message]:
        while start := stream.read(4):
            header = _fields(_exactly(stream, int.from_bytes(start, "little")))
            length = int.from_bytes(_exactly(stream, 4), "little")
            if header[b"op"] == b"\5" and header[b"compression"] == b"none":
                continue  # a plain chunk's records follow, and serve even if its end is missing
            data = _exactly(stream, length)
            if header[b"op"] == b"\5":
                yield from records(io.BytesIO(unpack[header[b"compression"]](data)))
            elif header[b"op"] == b"\7":
                about = _fields(data)
                texts = header[b"topic"], about[b"type"], about[b"message_definition"]
                topics[header[b"conn"]] = tuple(text.decode() for text in texts)  # type: ignore[assignment]
            elif header[b"op"] == b"\2":
                nanoseconds, seconds = divmod(int.from_bytes(header[b"time"], "little"), 1 << 32)
                yield _message(*topics[header[b"conn"]], seconds * 10**9 + nanoseconds, data)

    with file.open("rb") as stream:
        if stream.read(13) != b"#ROSBAG V2.0\n":
            raise UserError(f"{file} is not a ROS 1 bag of version 2.0.")
        yield from records(stream)


def _exactly(stream: BinaryIO, length: int) -> bytes:
    if length > _LARGEST_RECORD or len(data := stream.read(length)) < length:
        raise EOFError
    return data


def _fields(header: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(header), {}
    while start := stream.read(4):
        name, _, value = _exactly(stream, int.from_bytes(start, "little")).partition(b"=")
        fields[name] = value
    return fields


def _sqlite(file: Path) -> Iterator[Message]:
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True)) as bag:
        bag.execute("pragma writable_schema = on")  # or a cut file gives not even its whole rows
        topics = {row[0]: row[1:] for row in bag.execute("select id, name, type from topics")}
        for topic, time, data in bag.execute("select topic_id, timestamp, data from messages"):
            yield _message(topics[topic][0], topics[topic][1], None, time, data)


def _mcap(file: Path) -> Iterator[Message]:
    from mcap.reader import NonSeekingReader

    with file.open("rb") as stream:
        reader = NonSeekingReader(stream, record_size_limit=_LARGEST_RECORD)
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            if schema and channel.message_encoding in ("ros1", "cdr"):
                definition = schema.data.decode() if channel.message_encoding == "ros1" else None
                yield _message(
                    channel.topic, schema.name, definition, message.log_time, message.data
                )
