"""The frames of the runner protocol, which the bridge to the engine uses too."""

from __future__ import annotations

import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from io import BufferedReader

HEADER = struct.Struct("<IIIIQ")
# Values of these types cannot change and always unpickle, so any number of them can share one pickle.
ATOMS = frozenset({int, float, complex, bool, type(None), str, bytes})
PROTOCOL = 5
_MOST_JOINED = 64 * 1024


def read_frame(stream: BufferedReader) -> tuple[int, int, int, int, bytes] | None:
    """Returns kind, first, count, extra and the payload, or None at the end."""
    header = stream.read(HEADER.size)
    if len(header) < HEADER.size:
        return None
    kind, first, count, extra, length = HEADER.unpack(header)
    payload = stream.read(length)
    return (kind, first, count, extra, payload) if len(payload) == length else None


def write_frame(
    fd: int, kind: int, first: int, count: int, extra: int, head: bytes, body: bytes | memoryview = b""
) -> None:
    """The payload is `head`, then `body`, which is not copied if it is large."""
    start = HEADER.pack(kind, first, count, extra, len(head) + len(body)) + head
    for part in (start + body,) if len(body) <= _MOST_JOINED else (start, body):
        written = os.write(fd, part)
        while written < len(part):
            written += os.write(fd, memoryview(part)[written:])
