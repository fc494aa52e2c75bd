"""A digest of an array's type, shape and values."""

import hashlib
from collections.abc import Iterator

from samebits._arrays import bit_patterns, leaves

# People store fingerprints: any change to the hashed bytes needs a new version here.
_HEADER = b"samebits fingerprint 1\n"


def fingerprint(x: object, /) -> str:
    r"""Return 64 hexadecimal digits that depend only on x's dtype, shape and values.

    The array library, device, strides and byte order make no difference. All NaNs count as one
    value; -0 and +0 are two. An array on a GPU is copied to the host. x may also be a nest of
    mappings, dataclasses, lists and tuples, with arrays, numbers, strings or None at its ends.
    A rectangular list of plain numbers of one type is one array, as NumPy reads it.

    The result is the SHA-256 of ``samebits fingerprint 1\n`` (1 is the format's version) followed
    by the encoding of x. Text is UTF-8 and counts are decimal.

    - An array: its dtype's name, a space, its dimensions between brackets and separated by commas,
      and a newline, as in ``float32 [2,3]\n``. Then its elements in C order, little-endian, each
      NaN as the positive quiet NaN with no payload, and each boolean as one byte, 0 or 1. A
      complex element is its real part and then its imaginary part.
    - A list or tuple: ``sequence <length>\n``, then each item.
    - A mapping or dataclass: ``mapping <length>\n``, then each key followed by its value, in the
      bytewise order of the keys' encodings.
    - A string: ``str <bytes>\n``, then the text. None: ``none\n``.

    >>> import numpy as np
    >>> fingerprint([1.0, 2.0]) == fingerprint(np.array([2.0, 1.0], ">f8")[::-1])
    True
    """
    leaves.refuse_cycles(x, "fingerprint", "x")
    digest = hashlib.sha256(_HEADER)
    for piece in _encode(x, "x"):
        digest.update(piece)
    return digest.hexdigest()


def _encode(node: object, path: str) -> Iterator[bytes]:
    if container := leaves.branches(node):
        kind, children = container
        yield f"{kind} {len(children)}\n".encode()
        if kind == "mapping":
            keys = {b"".join(_encode(key, f"a key of {path}")): key for key in children}
            for encoded in sorted(keys):
                yield encoded
                yield from _encode(children[keys[encoded]], f"{path}[{keys[encoded]!r}]")
        else:
            for position, child in children.items():
                yield from _encode(child, f"{path}[{position}]")
    elif node is None:
        yield b"none\n"
    elif isinstance(node, str):
        text = node.encode()
        yield b"str %d\n%s" % (len(text), text)
    else:
        array = leaves.host_array(node, "fingerprint", path)
        yield f"{array.dtype.name} [{','.join(map(str, array.shape))}]\n".encode()
        for (bits,) in bit_patterns.chunks(bit_patterns.as_reals(array)):
            yield bits.tobytes()
