"""Replaces secrets with placeholders that keep equal values equal and different ones different."""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Iterable
from typing import Any

from ._wire import canonical, letters, utf8

_PLACEHOLDER = re.compile(r"(redacted_[a-p]{16})")
_SECRET_NAMES = (
    "password",
    "passwd",
    "passphrase",
    "secret",
    "apikey",
    "secretkey",
    "privatekey",
    "accesskey",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "sessiontoken",
    "apitoken",
    "authorization",
    "cookie",
)
_JWT = r"\beyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}"
# The second branch steps over a stretch that is no token, which would otherwise be searched again from each eyJ in it.
_LINEAR = {_JWT: _JWT + r"|\beyJ[A-Za-z0-9_-]*()"}
_SECRET_PATTERNS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    r"\bsk-[A-Za-z0-9_-]{20,}",
    r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"\bgh[pousr]_[A-Za-z0-9]{30,}",
    r"\bgithub_pat_[A-Za-z0-9_]{30,}",
    r"\bglpat-[A-Za-z0-9_-]{20,}",
    r"\bxox[abeprs]-[A-Za-z0-9-]{10,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bAIza[A-Za-z0-9_-]{35}",
    _JWT,
    r"\bBearer ([A-Za-z0-9._~+/=-]{16,})",
    r"://[^\s:/@]*:([^\s/@]+)@",
)
_FLAT = r"""[^"'\\{}\[\]]|\\.|"(?:[^"\\\n]|\\.)*"|'[^'\n]*""" + "'"


def _bracketed(depth: int) -> str:
    return r"[{\[](?:" + _FLAT + ("|" + _bracketed(depth - 1) if depth > 1 else "") + r")*[}\]]"


# The value is quoted, in escaped quotes, in brackets, or a word. Brackets that do not close hide the rest of the line.
_ASSIGNMENT = (
    r"""(?:\\*["'])?[ \t]*[:=][ \t]*(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|\\+"((?:[^"\\\n]|\\+[^"\\\n])*)|"""
    rf"({_bracketed(4)}|[{{\[].*)|"
    r"""((?:bearer |basic )?[^\s"'&,;=(){}\[\]][^\s"'&,;(){}\[\]]*))"""
)
_COVERED = ("args", "result", "text", "next_action_hint")


class Redaction:
    """What to hide in arguments, results and text before an event leaves the process.

    Args:
        fields: Names of members to hide, at any depth and in any spelling.
        patterns: Regular expressions. The first group that matched is hidden, or else the whole match.
        secrets: Whether to hide common credentials too.
        key: Keeps short values from being guessed from their placeholders. Default: UNLOOP_REDACT_KEY.
    """

    def __init__(
        self, *, fields: Iterable[str] = (), patterns: Iterable[str] = (), secrets: bool = True, key: str | None = None
    ) -> None:
        if isinstance(fields, str) or isinstance(patterns, str):
            raise TypeError("fields and patterns are lists of strings, not one string")
        self._key = utf8(os.environ.get("UNLOOP_REDACT_KEY", "") if key is None else key)
        self._fields = {name: None for name in map(_compared, fields) if name}
        self._endings = _SECRET_NAMES if secrets else ()
        names = [r"\b" + _spellings(name) for name in self._fields] + [_spellings(name) for name in self._endings]
        self._names = (*self._fields, *self._endings)
        self._assignment = _compile(f"(?i)(?:{'|'.join(names)}){_ASSIGNMENT}")
        self._patterns = [_compile(_LINEAR.get(p, p)) for p in (*(_SECRET_PATTERNS if secrets else ()), *patterns)]

    def _event(self, event: dict[str, Any]) -> dict[str, Any]:
        return {name: self._value(value) if name in _COVERED else value for name, value in event.items()}

    def _value(self, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, dict):
            return {
                self._text(name): self._whole(member) if self._hides(name) else self._value(member)
                for name, member in value.items()
            }
        digits = canonical(value)
        hidden = self._text(digits)
        return value if hidden == digits else hidden

    def _hides(self, name: str) -> bool:
        name = _compared(name)
        return name in self._fields or name.endswith(self._endings)

    def _whole(self, value: Any) -> Any:
        if value is None or isinstance(value, bool) or value == "":
            return value
        if isinstance(value, str):
            return value if _PLACEHOLDER.fullmatch(value) else self._placeholder(value)
        return self._placeholder("\0" + canonical(value))

    def _text(self, text: str) -> str:
        # The search for assignments is by far the slowest, and most text holds none of their names.
        named = any(map(_compared(text).__contains__, self._names))
        for pattern in (self._assignment, *self._patterns) if named else self._patterns:
            if "redacted_" not in text:
                text = pattern.sub(self._replace, text)
                continue
            pieces = _PLACEHOLDER.split(text)
            pieces[::2] = [pattern.sub(self._replace, piece) for piece in pieces[::2]]
            text = "".join(pieces)
        return text

    def _replace(self, match: re.Match[str]) -> str:
        group = next((i for i, found in enumerate(match.groups(), 1) if found is not None), 0)
        start, end = match.span(group)
        if start == end:
            return match[0]
        return match.string[match.start() : start] + self._placeholder(match[group]) + match.string[end : match.end()]

    def _placeholder(self, value: str) -> str:
        return "redacted_" + letters(hmac.digest(self._key, utf8(value), "sha256")[:8])


def _compared(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


def _spellings(name: str) -> str:
    return "[_-]?".join(map(re.escape, name))


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.ASCII)
    except re.error as error:
        raise ValueError(f"redaction pattern {pattern!r}: {error}") from None
