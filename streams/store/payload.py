"""Plain data and named arrays as checked bytes. A payload holds data only.

Arrow's own format takes over three times as long and five times the bytes for one round of ten experts, which is what
the service writes for each request.
"""

import functools
import json
import math
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.format import dtype_to_descr
from numpy.typing import NDArray

from aggregator_errors import InputError

_PREFIX = struct.Struct("<II")  # the checksum of all that follows, and the length of the JSON header
_COMPRESSED = 1 << 31
"""Set in the length where the arrays are shuffled and compressed."""
_WORTH_COMPRESSING = 4096
_CODEC = pa.Codec("zstd", 1)


def pack(plain: Any, arrays: Mapping[str, NDArray[Any]], *, compress: bool = True) -> bytes:
    """Arrays of objects must hold text, numbers or None."""
    layout, has_text = _layout(tuple([(name, array.dtype, array.shape) for name, array in arrays.items()]))
    texts = {name: array.tolist() for name, array in arrays.items() if array.dtype == object} if has_text else {}
    numeric = {name: array for name, array in arrays.items() if name not in texts} if has_text else arrays
    # The JSON of [plain, texts, layout], with the layout's text taken from the cache.
    header = f"{json.dumps([plain, texts])[:-1]},{layout}]".encode()
    if compress and sum([array.nbytes for array in numeric.values()]) >= _WORTH_COMPRESSING:
        flag, data = _COMPRESSED, _CODEC.compress(b"".join(map(_shuffled, numeric.values())), asbytes=True)
    else:
        flag, data = 0, b"".join([array.tobytes() for array in numeric.values()])
    body: bytes = header + data
    return _PREFIX.pack(zlib.crc32(body), len(header) | flag) + body


def unpack(payload: bytes) -> tuple[Any, dict[str, NDArray[Any]]]:
    body = memoryview(payload)[_PREFIX.size :]
    checksum, length = _PREFIX.unpack_from(payload) if body else (None, 0)
    if checksum != zlib.crc32(body):
        raise InputError("the state file is damaged: a checksum does not match; restore it from a backup")
    is_compressed, length = divmod(length, _COMPRESSED)
    plain, texts, layout = json.loads(bytes(body[:length]))
    arrays = {name: np.array(values, dtype=object) for name, values in texts.items()}
    dtypes = [_dtype(fields if isinstance(fields, str) else tuple(map(tuple, fields))) for _, fields, _ in layout]
    sizes = [dtype.itemsize * math.prod(shape) for dtype, (_, _, shape) in zip(dtypes, layout, strict=True)]
    data = memoryview(_CODEC.decompress(body[length:], sum(sizes))) if is_compressed else body[length:]
    for (name, _, shape), dtype, size in zip(layout, dtypes, sizes, strict=True):
        cells, data = data[:size], data[size:]
        if is_compressed and size:
            cells = _unshuffled(cells, rows=shape[0] if shape else 1)
        arrays[name] = np.ndarray(shape, dtype, bytearray(cells))
    return plain, arrays


def _shuffled(array: NDArray[Any]) -> bytes:
    """Each row's first byte, then each row's second, and so on. Like bytes compress better side by side."""
    rows = len(array) if array.ndim else 1
    return np.frombuffer(array.tobytes(), np.uint8).reshape(rows, -1).T.tobytes() if array.size else b""


def _unshuffled(cells: memoryview, rows: int) -> memoryview:
    return np.frombuffer(cells, np.uint8).reshape(-1, rows).T.copy().data


@functools.lru_cache(maxsize=256)
def _layout(arrays: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> tuple[str, bool]:
    """The JSON that describes the numeric arrays, and whether there are others."""
    described = [[name, dtype_to_descr(dtype), shape] for name, dtype, shape in arrays if not dtype.hasobject]
    return json.dumps(described, separators=(",", ":")), len(described) < len(arrays)


def _dtype(fields: str | tuple[Any, ...]) -> np.dtype[Any]:
    try:
        dtype = _known_dtype(fields)
    except TypeError:  # a field with a shape holds a list, which the cache cannot hash
        dtype = np.dtype(list(fields))
    if dtype.hasobject:
        raise InputError("the state file is damaged: it holds an array that is no data; restore it from a backup")
    return dtype


@functools.lru_cache(maxsize=64)
def _known_dtype(fields: str | tuple[Any, ...]) -> np.dtype[Any]:
    return np.dtype(fields if isinstance(fields, str) else list(fields))
