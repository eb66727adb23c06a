"""Parses the text of VRML 2 into a tree of nodes."""

import re
from typing import Any

import attrs
import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.io.mesh_formats.tokens import make_syntax_error, parse_integers, parse_numbers
from fexframe.io.text import escape_bytes

_SEPARATORS = re.compile(rb"(?:[\s,]+|#[^\r\n]*)*+")
_TOKEN = re.compile(rb'"[^"]*"|[\[\]{}]|[-+]?1\.#[A-Z]\w*|[^\s,#"\[\]{}]+')
_NUMBER = re.compile(rb"[-+.\d]|(?:nan(?:\(\w*\))?|inf(?:inity)?)$", re.IGNORECASE)
_COMMENT = re.compile(rb"(?<!1\.)#")  # not MSVC's 1.#QNAN
_MAX_DEPTH = 100
_UNCLOSED_BRACKET = "the file is truncated: a bracket is never closed"


@attrs.frozen(eq=False)
class Node:
    """A field contains an array of numbers, or a list of nodes, byte strings and booleans."""

    kind: str
    fields: dict[str, Any]

    def get_nodes(self, field: str) -> list[Node]:
        return [item for item in self.get_items(field) if isinstance(item, Node)]

    def get_node(self, field: str) -> Node:
        """Return the first node of `field`, or an empty node if there is none."""
        return next(iter(self.get_nodes(field)), _EMPTY_NODE)

    def get_items(self, field: str) -> list[Any]:
        value = self.fields.get(field)
        return value if isinstance(value, list) else []

    def get_rows(self, field: str, width: int) -> Array:
        value = self.fields.get(field)
        numbers = value if isinstance(value, np.ndarray) else np.empty(0)
        if len(numbers) % width:
            raise ScanError(
                f"{self.kind}.{field} needs a multiple of {width} numbers, got {len(numbers)}"
            )
        return numbers.reshape(-1, width)

    def get_vector(self, field: str, *default: float) -> Array:
        rows = self.get_rows(field, len(default))
        return np.asarray(rows[0]) if len(rows) else np.array(default, float)


_EMPTY_NODE = Node("", {})


def parse_nodes(text: bytes) -> Node:
    """Return a group that contains the top-level nodes of `text`."""
    return Node("Group", {"children": _Parser(text).parse_items(b"", 0)})


class _Parser:
    def __init__(self, text: bytes) -> None:
        self.text, self.offset = text, 0
        self.definitions: dict[bytes, Any] = {}

    def peek_token(self) -> bytes:
        separators = _SEPARATORS.match(self.text, self.offset)
        self.offset = separators.end() if separators else self.offset
        token = _TOKEN.match(self.text, self.offset)
        if not token and self.offset < len(self.text):
            raise make_syntax_error(self.text, self.offset)
        return token[0] if token else b""

    def read_token(self) -> bytes:
        if not (token := self.peek_token()):
            raise ScanError(_UNCLOSED_BRACKET)
        self.offset += len(token)
        return token

    def parse_items(self, terminator: bytes, depth: int) -> list[Any]:
        items = []
        while self.peek_token() != terminator:
            items.append(self.parse_item(depth))
        self.offset += len(terminator)
        return items

    def parse_item(self, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ScanError(f"the nodes are nested more deeply than the limit of {_MAX_DEPTH}")
        token = self.read_token()
        if token.startswith(b'"'):
            return token[1:-1]
        if token in (b"TRUE", b"FALSE", b"NULL"):
            return token == b"TRUE"
        if token == b"DEF":
            name = self.read_token()
            self.definitions[name] = self.parse_item(depth + 1)
            return self.definitions[name]
        if token == b"USE":
            if self.peek_token() not in self.definitions:
                raise make_syntax_error(self.text, self.offset)
            return self.definitions[self.read_token()]
        if token == b"ROUTE":
            return [self.read_token() for _ in range(3)]
        if token in (b"PROTO", b"EXTERNPROTO"):
            raise ScanError("PROTO nodes are unsupported; export the file as a plain mesh")
        if self.read_token() != b"{":
            raise make_syntax_error(self.text, self.offset - 1)
        fields: dict[str, Array | list[Any]] = {}
        while (field := self.read_token()) != b"}":
            if (token, field) == (b"PixelTexture", b"image"):
                fields["image"], self.offset = parse_integers(self.text, self.offset)
            else:
                fields[escape_bytes(field)] = self.parse_value(depth + 1)
        return Node(escape_bytes(token), fields)

    def parse_value(self, depth: int) -> Array | list[Any]:
        if self.peek_token() == b"[":
            self.read_token()
            is_numeric = _NUMBER.match(self.peek_token())
            return self.parse_number_list() if is_numeric else self.parse_items(b"]", depth)
        start = self.offset
        while _NUMBER.match(self.peek_token()):
            self.read_token()
        if self.offset == start:
            return [self.parse_item(depth)]
        if b"0x" in self.text[start : self.offset]:
            return parse_integers(self.text, start)[0]
        return parse_numbers(self.text, start, self.offset)

    def parse_number_list(self) -> Array:
        """Parse up to the closing bracket. Lists are most of a file, so they bypass the tokens."""
        start = self.offset
        while (end := self.text.find(b"]", self.offset)) >= 0:
            line_breaks = (self.text.rfind(code, start, end) for code in (b"\n", b"\r"))
            self.offset = end + 1
            if not _COMMENT.search(self.text, max(*line_breaks, start), end):
                return parse_numbers(self.text, start, end)
        raise ScanError(_UNCLOSED_BRACKET)
