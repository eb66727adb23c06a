"""Splits a scan's relative path into tokens, and classifies each by vocabulary."""

import enum
import re
from collections.abc import Sequence

import attrs

from fexframe.io import EXPRESSION_WORDS

NAME_SEGMENT = "name"

_EXPRESSIONS = EXPRESSION_WORDS | {"smile": "smile", "smiling": "smile"}
_ALTERNATIVES = "|".join(sorted(_EXPRESSIONS, key=len, reverse=True))
# A whole word, which may also start at a capital, as in `AliceHappy`.
_EXPRESSION = re.compile(
    rf"(?:(?<![^\W\d_])|(?<=[a-z])(?=[A-Z]))((?ai:{_ALTERNATIVES}))(?![^\W\d_])"
)
_SEPARATOR = r"[\s_.,()-]"
_GENERIC = (
    "scans?|mesh(?:es)?|models?(?:_reg)?|data|raw|objs?|plys?|3d|exports?|faces?|heads?|captures?"
    "|textured|clean(?:ed)?|front(?:al)?|left|right"
)
_NUMBERED_GENERIC = rf"(?:{_GENERIC})[ _-]?\d+"
_DATE = (
    r"(?:19|20)\d\d[._-]?(?:0[1-9]|1[0-2])[._-]?[0-3]\d(?:[T _-]?(?:\d\d[._:-]?){2}\d\d)?"
    r"|\d\d[.-]\d\d[.-](?:19|20)\d\d"
)
_VISIT = (
    r"(?:pre|post)(?:[ _-]?(?:op|treatment|surgery|test))?|before|after|baseline|follow[ _-]?up\d*"
    r"|(?:visit|ses|session|timepoint|day|week|month|year)[ _-]?\d+|t\d"
    r"|\d+[ _-]?(?:days?|weeks?|months?|years?)|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
)
_TAKE = r"(?:take|rep|repeat|trial|frame)[ _-]?\d+"
_NUMBERED_GROUP = r"(?:group|cohort|site|batch)[ _-]?(?:\d+|[a-z])"
_DISJOINT_GROUP = "(?:fe)?males?|(?:wo)?men|girls|boys|controls?|patients?|cases|healthy"
_GROUP = f"{_DISJOINT_GROUP}|adults|children|train|test|val|{_NUMBERED_GROUP}"
_ID_PREFIX = "subjects?|subj?|participants?|patient|persons?|people|id"
_TOKEN = re.compile(
    rf"({_SEPARATOR}*+)((?:{_DATE}|{_VISIT}|{_TAKE}|{_NUMBERED_GENERIC}|{_NUMBERED_GROUP}"
    rf"|models_reg)(?={_SEPARATOR}|$)|[^\s_.,()-]+)",
    re.IGNORECASE,
)
_SUFFIXED_NUMBER = re.compile(r"([A-Za-z]*[0-9]+)([A-Za-z]+)")  # `P01a`, `P01pre`
_NUMBER = re.compile(rf"(?:(?:{_GENERIC})[ _-]?)?(\d+)", re.IGNORECASE)


class Role(enum.Enum):
    """The meaning of a token in a scan's path."""

    CANDIDATE = enum.auto()  # may identify the subject
    GROUP = enum.auto()  # distinguishes subjects, and identifies none: `female`, `subject`
    INDEX = enum.auto()  # identifies the subject only if no candidate does: a date, `scan1/`
    VISIT = enum.auto()
    TAKE = enum.auto()
    GENERIC = enum.auto()
    EXPRESSION = enum.auto()


_ROLE_PATTERNS = {
    Role.GENERIC: re.compile(_GENERIC, re.IGNORECASE),
    Role.INDEX: re.compile(_DATE, re.IGNORECASE),
    Role.VISIT: re.compile(_VISIT, re.IGNORECASE),
    Role.TAKE: re.compile(_TAKE, re.IGNORECASE),
    Role.GROUP: re.compile(f"{_GROUP}|{_ID_PREFIX}", re.IGNORECASE),
}


@attrs.define(eq=False)
class Token:
    """One word of a directory's or a file's name.

    Attributes:
        segment: `directory1`, `directory2` and so on from the root, or `name`.
        position: The index of the word in its segment, from 1.
        separator: The characters between the previous word and this one.
    """

    text: str
    segment: str
    position: int
    role: Role = Role.CANDIDATE
    separator: str = "_"

    @property
    def source(self) -> str:
        """The value of `subject_from` that selects this token alone."""
        prefix = "" if self.segment == NAME_SEGMENT else f"{self.segment}."
        return f"{prefix}word{self.position}"

    @property
    def digits(self) -> str:
        """The number in `12` or `scan12`; empty for any other word."""
        match = _NUMBER.fullmatch(self.text)
        return match[1] if match else ""


def tokenise_segment(text: str, segment: str) -> list[Token]:
    """Split the directory name or file stem `text` into classified tokens of `segment`."""
    tokens: list[Token] = []
    for index, part in enumerate(_EXPRESSION.split(text)):
        for separator, word in _TOKEN.findall(part):
            role = Role.EXPRESSION if index % 2 else _classify_word(word, segment)
            match = _SUFFIXED_NUMBER.fullmatch(word) if role is Role.CANDIDATE else None
            first_word = match[1] if match else word
            tokens.append(Token(first_word, segment, len(tokens) + 1, role, separator or "_"))
            if match:
                role = _classify_word(match[2], segment)
                tokens.append(Token(match[2], segment, len(tokens) + 1, role, separator=""))
    return tokens


def get_known_expression(word: str) -> str:
    """Return the expression that `word` is a synonym of, or an empty string."""
    return _EXPRESSIONS.get(word.lower(), "")


def is_group_name(word: str) -> bool:
    """Return whether `word` names a group of subjects, as `female` and `cohort2` do."""
    return bool(re.fullmatch(_GROUP, word, re.IGNORECASE))


def is_disjoint_group_name(word: str) -> bool:
    """Return whether `word` names a group that shares no subject with its siblings, as `male`."""
    return bool(re.fullmatch(_DISJOINT_GROUP, word, re.IGNORECASE))


def join_tokens(tokens: Sequence[Token]) -> str:
    """Join tokens with their original separators."""
    return "".join(
        (token.separator if index else "") + token.text for index, token in enumerate(tokens)
    )


def _classify_word(word: str, segment: str) -> Role:
    if segment != NAME_SEGMENT and re.fullmatch(_NUMBERED_GENERIC, word, re.IGNORECASE):
        return Role.INDEX
    roles = (role for role, pattern in _ROLE_PATTERNS.items() if pattern.fullmatch(word))
    return next(roles, Role.CANDIDATE)
