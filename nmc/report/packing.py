"""Large data in a page, compressed. `unpacked` in templates/packing.js reverses it."""

from __future__ import annotations

import base64
import json
import zlib
from typing import Any

import numpy as np

from nmc.ir.arrays import Array

Packed = dict[str, str]
_QUICK = 1


def packed(values: Array) -> Packed:
    """Whole numbers become an Int32Array, and all others a Float64Array."""
    is_whole = values.dtype.kind in "biu"
    return _compressed("Int32" if is_whole else "Float64", np.asarray(values, "<i4" if is_whole else "<f8").tobytes())


def packed_json(value: Any) -> Packed:
    return _compressed("JSON", json.dumps(value).encode())


def _compressed(kind: str, content: bytes) -> Packed:
    return {"packed": kind, "bytes": base64.b64encode(zlib.compress(content, _QUICK)).decode()}
