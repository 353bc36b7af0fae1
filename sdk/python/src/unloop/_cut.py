"""Cuts large values, so that a large step never becomes a refused event."""

from __future__ import annotations

import hashlib
from typing import Any

from ._wire import canonical, letters, utf8

LIMIT = 64 << 10
LAST_RESORT_LIMIT = 4 << 10
# The detector takes 512 KiB. The rest is room for the run's labels and names.
_MAX_EVENT_BYTES = 480 << 10


def encode(event: dict[str, Any]) -> bytes:
    body = _encode(event, LIMIT)
    return body if len(body) <= _MAX_EVENT_BYTES else _encode(event, LAST_RESORT_LIMIT)


def _encode(event: dict[str, Any], limit: int) -> bytes:
    cut = {name: cut_text(value, limit) if isinstance(value, str) else value for name, value in event.items()}
    if "args" in event:
        cut["args"] = cut_args(event["args"], limit)
    if "result" in event:
        cut |= cut_result(event["result"], limit)
    return utf8(canonical(cut))


def cut_text(text: str, limit: int) -> str:
    data = utf8(text)
    if len(data) <= limit:
        return text
    keep = limit // 4
    head, tail = data[:keep].decode(errors="ignore"), data[len(data) - keep :].decode(errors="ignore")
    return f"{head}\n[cut from {len(data)} bytes, digest {_digest(data)}]\n{tail}"


def cut_result(result: Any, limit: int) -> dict[str, Any]:
    """Return the event's fields for a result."""
    text = result if isinstance(result, str) else canonical(result)
    data = utf8(text)
    if len(data) <= limit:
        return {"result": result}
    return {"result": cut_text(text, limit), "result_bytes": len(data), "result_digest": _digest(data)}


def cut_args(args: Any, limit: int) -> Any:
    whole = canonical(args)
    if len(utf8(whole)) <= limit:
        return args
    shorter = _cut_strings(args, limit // 4)
    return shorter if len(utf8(canonical(shorter))) <= limit else cut_text(whole, limit)


def _cut_strings(value: Any, limit: int) -> Any:
    if isinstance(value, str):
        return cut_text(value, limit)
    if isinstance(value, dict):
        return {name: _cut_strings(member, limit) for name, member in value.items()}
    if isinstance(value, list):
        return [_cut_strings(item, limit) for item in value]
    return value


def _digest(data: bytes) -> str:
    return letters(hashlib.sha256(data).digest()[:16])
