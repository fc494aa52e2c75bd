"""The stored form of an Accumulator. docs/formats.md specifies it; version 1 must open for ever."""

import math
import struct
import zlib

import numpy as np

from samebits._arrays import HostArray
from samebits._core.layout import Shape
from samebits._plans.work.window import COUNTERS, MAX_TERMS, STATE_WINDOW

MAGIC = b"SBACC"
REAL_VERSION, COMPLEX_VERSION = 1, 2  # the second has two entries for each element
DIGITS = STATE_WINDOW.words - COUNTERS

_HEADER = struct.Struct("<5sBH")  # magic, version, rank
_CHECKSUM = struct.Struct("<I")

# Kinds 2, 3 and 4 stand for the counters: NaN, +infinity and -infinity.
NEGATIVE, FIRST_SPECIAL = 1, 2


def _in_use(first: HostArray, count: HostArray) -> HostArray:
    places = np.arange(DIGITS, dtype=np.int16)
    in_use: HostArray = (places >= first[:, None]) & (places < (first + count)[:, None])
    return in_use


def encode(shape: Shape, words: HostArray, is_complex: bool) -> bytes:
    """Needs the canonical words that merging leaves, one row an element or part."""
    counters, digits = words[:, :COUNTERS] != 0, words[:, COUNTERS:]
    nonzero = digits != 0
    kind = np.where(counters.any(1), FIRST_SPECIAL + counters.argmax(1), (digits < 0).any(1))
    first = nonzero.argmax(1)
    count = np.where(nonzero.any(1), DIGITS - nonzero[:, ::-1].argmax(1) - first, 0)
    body = b"".join(
        (
            _HEADER.pack(MAGIC, COMPLEX_VERSION if is_complex else REAL_VERSION, len(shape)),
            struct.pack(f"<{len(shape)}Q", *shape),
            np.stack([kind, first, count], axis=1).astype(np.uint8).tobytes(),
            np.abs(digits[_in_use(first, count)]).astype("<u4").tobytes(),
        )
    )
    return body + _CHECKSUM.pack(zlib.crc32(body))


def _damaged(why: str) -> ValueError:
    return ValueError(
        f"This is not a whole stored Accumulator: {why}. Pass all that to_bytes() gave."
    )


def decode(data: bytes) -> tuple[Shape, HostArray, bool]:
    """What `encode` was given."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"from_bytes() needs bytes, not {type(data).__name__}.")
    data = bytes(data)
    if len(data) < _HEADER.size + _CHECKSUM.size or not data.startswith(MAGIC):
        raise _damaged("it does not start like one")
    _, version, rank = _HEADER.unpack_from(data)
    if version not in (REAL_VERSION, COMPLEX_VERSION):
        raise ValueError(
            f"This Accumulator was stored in format version {version}, and this samebits reads "
            f"versions up to {COMPLEX_VERSION}. Upgrade samebits."
        )
    body = data[: -_CHECKSUM.size]
    if _CHECKSUM.pack(zlib.crc32(body)) != data[-_CHECKSUM.size :]:
        raise _damaged("its checksum is wrong")
    entries_at = _HEADER.size + 8 * rank
    if len(body) < entries_at:
        raise _damaged("its shape is cut short")
    shape = struct.unpack_from(f"<{rank}Q", body, _HEADER.size)
    is_complex = version == COMPLEX_VERSION
    size = math.prod(shape) * (1 + is_complex)
    if math.prod(filter(None, shape)) > MAX_TERMS:  # even an empty array cannot have that shape
        raise _damaged(f"no array has the shape {shape}")
    digits_at = entries_at + 3 * size
    if len(body) < digits_at:
        raise _damaged(f"it is too short for shape {shape}")
    entries = np.frombuffer(body, np.uint8, 3 * size, entries_at).reshape(size, 3)
    kind, first, count = entries.astype(np.int16).T
    special = kind >= FIRST_SPECIAL
    if (
        (kind >= FIRST_SPECIAL + COUNTERS).any()
        or (first + count >= DIGITS).any()
        or count[special].any()
    ):
        raise _damaged("an element is out of range")
    if len(body) != digits_at + 4 * int(count.sum(dtype=np.int64)):
        raise _damaged("its length does not match its elements")
    words = np.zeros((size, STATE_WINDOW.words), np.int64)
    words[:, COUNTERS:][_in_use(first, count)] = np.frombuffer(body[digits_at:], "<u4")
    words[kind == NEGATIVE] *= -1
    words[special, kind[special] - FIRST_SPECIAL] = 1
    return shape, words, is_complex
