"""Finds each path's expression, and the tokens that remain to identify its subject."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

from fexframe.data import NEUTRAL
from fexframe.io import get_stem, normalise_expression, normalise_name
from fexframe_plugins.datasets.scans.entry import Entry
from fexframe_plugins.datasets.scans.path_tokens import (
    NAME_SEGMENT,
    Role,
    Token,
    get_known_expression,
    tokenise_segment,
)

ROOT_SEGMENT = "directory0"

_EXPRESSION_CODES = ("NE", "AN", "DI", "FE", "HA", "SA", "SU")
_NUMBERED_NAME = re.compile(r"([^\W\d_]{3,})([1-9])")
_IDENTIFIER = re.compile(r"(?!(?:19|20)\d\d$)[^\W\d_]*\d+")  # `P01` or `007`, but no year

type TokenKey = tuple[str, ...]


@attrs.define(eq=False)
class ParsedPath:
    """The tokens of one scan's path.

    Attributes:
        relative_path: The path from the root, as messages show it.
        subject_tokens: Every token that may distinguish subjects. If empty, the scan is a
            separate subject.
        expression_prefix: Tokens that qualify a known expression, as in `ann_closed_smile`.
    """

    entry: Entry
    relative_path: Path
    tokens: list[Token]
    expression: str = ""
    intensity: float | None = None
    subject_tokens: list[Token] = attrs.Factory(list)
    expression_prefix: list[Token] = attrs.Factory(list)

    def select_tokens(self, *roles: Role) -> list[Token]:
        """Return the tokens that have any of `roles`."""
        return [token for token in self.tokens if token.role in roles]

    def get_directory_key(self) -> TokenKey:
        """Return the candidate tokens in the names of directories."""
        candidates = self.select_tokens(Role.CANDIDATE)
        return build_key(token for token in candidates if token.segment != NAME_SEGMENT)

    def get_name_tokens(self) -> list[Token]:
        """Return the tokens of the file's stem."""
        return [token for token in self.tokens if token.segment == NAME_SEGMENT]

    def follows_expression(self, token: Token) -> bool:
        """Return whether an expression precedes `token` in its segment."""
        return any(
            other.segment == token.segment and other.position < token.position
            for other in self.select_tokens(Role.EXPRESSION)
        )


def build_key(tokens: Iterable[Token]) -> TokenKey:
    """Return the normalised text of `tokens`, for comparison."""
    return tuple(normalise_name(token.text) for token in tokens)


def parse_paths(entries: Sequence[Entry], root: Path, expression_from: str) -> list[ParsedPath]:
    """Parse the paths of scans together, because one path is evidence about another.

    Args:
        entries: Scans below `root`. They are not modified.
        root: The directory that segments are counted from.
        expression_from: The segment or word that is the expression; empty to use the vocabulary.

    Returns:
        A parsed path for each entry, in the same order.
    """
    paths = [_tokenise_path(entry, root) for entry in entries]
    file_counts = Counter(path.relative_path.parent for path in paths)
    neutral_parents = {
        directory.parent
        for path in paths
        for directory in path.relative_path.parents
        if get_known_expression(directory.name) == NEUTRAL
    }
    _split_numbered_names(paths)
    if not expression_from:
        _classify_expression_codes(paths)
    for path in paths:
        if expression_from:
            _select_expression(path, expression_from)
        else:
            _detect_expression(path, file_counts[path.relative_path.parent] == 1, neutral_parents)
    if len(paths) > 1:
        _add_root_tokens(paths, root)
    _apply_repeated_directories(paths)
    _classify_take_numbers(paths)
    _classify_expression_numbers(paths)
    for path in paths:
        has_candidate = bool(path.select_tokens(Role.CANDIDATE))
        roles = (Role.CANDIDATE, Role.GROUP) if has_candidate else (Role.INDEX, Role.GROUP)
        path.subject_tokens = path.select_tokens(*roles)
    anchored_paths = _truncate_to_known_subjects(paths)
    _separate_unrelated_files([path for path in paths if path not in anchored_paths])
    return paths


def _tokenise_path(entry: Entry, root: Path) -> ParsedPath:
    relative_path = Path(os.path.relpath(entry.path, root))
    segments = {f"directory{n}": text for n, text in enumerate(relative_path.parts[:-1], 1)}
    segments[NAME_SEGMENT] = get_stem(relative_path)
    tokens = [token for name, text in segments.items() for token in tokenise_segment(text, name)]
    return ParsedPath(entry, relative_path, tokens)


def _split_numbered_names(paths: Sequence[ParsedPath]) -> None:
    """Split the digits of `ann1` and `ann2` into tokens: given `bob1`, they may be takes."""
    matches = []
    for path in paths:
        tokens = path.select_tokens(Role.CANDIDATE)
        match = _NUMBERED_NAME.fullmatch(tokens[0].text) if len(tokens) == 1 else None
        if match and tokenise_segment(match[1], NAME_SEGMENT)[0].role is Role.CANDIDATE:
            matches.append((path, tokens[0], match))
    pairs = {(normalise_name(match[1]), match[2]) for *_, match in matches}
    names, digits = {name for name, _ in pairs}, {digit for _, digit in pairs}
    if len(matches) < len(paths) or len(pairs) in (len(names), len(digits)):
        return
    for path, token, match in matches:
        for other in path.tokens:
            other.position += other.segment == token.segment and other.position > token.position
        token.text = match[1]
        digit_token = Token(match[2], token.segment, token.position + 1, separator="")
        path.tokens.insert(path.tokens.index(token) + 1, digit_token)


def _classify_expression_codes(paths: Sequence[ParsedPath]) -> None:
    """A final `SU` is surprise if another name ends in `NE`; otherwise it may be initials."""
    tokens = [token for path in paths for token in path.get_name_tokens()[-1:]]
    codes = [token for token in tokens if token.text in _EXPRESSION_CODES]
    if len(codes) > 1 and any(token.text == "NE" for token in codes):
        for token in codes:
            token.role = Role.EXPRESSION


def _select_expression(path: ParsedPath, source: str) -> None:
    for token in path.tokens:
        if source in (token.segment, token.source):
            token.role = Role.EXPRESSION
        elif token.role is Role.EXPRESSION:
            token.role = Role.GENERIC
    words = build_key(path.select_tokens(Role.EXPRESSION))
    path.expression = normalise_expression("_".join(words))


def _detect_expression(path: ParsedPath, is_only_file: bool, neutral_parents: set[Path]) -> None:
    """Set the expression of `path` from the innermost segment that names one."""
    matches = path.select_tokens(Role.EXPRESSION)
    parent_segment = f"directory{len(path.relative_path.parts) - 1}"
    named_segments = {token.segment for token in path.select_tokens(Role.CANDIDATE)}
    for token in matches:
        # `ann_happy/model.obj` is one capture; `smile_study/` contains many.
        is_capture = token.segment == NAME_SEGMENT or (
            token.segment == parent_segment and is_only_file
        )
        is_first_name = token.text.lower() == "joy" and token is not matches[-1]
        if is_first_name or (token.segment in named_segments and not is_capture):
            token.role = Role.CANDIDATE
    if matches := path.select_tokens(Role.EXPRESSION):
        words = [token for token in matches if token.segment == matches[-1].segment]
        path.expression = "_".join(
            get_known_expression(t.text) or normalise_expression(t.text) for t in words
        )
        _read_intensity(path, words)
        return
    for depth, directory in enumerate(reversed(path.relative_path.parents[:-1]), 1):
        if directory.parent in neutral_parents:  # `pout/` beside `neutral/`
            _select_expression(path, f"directory{depth}")


def _read_intensity(path: ParsedPath, expression_tokens: list[Token]) -> None:
    """Read the 4 in `s004_anger_4`."""
    first, *others = expression_tokens
    if others or first.position == 1 or path.expression == NEUTRAL:
        return
    for token in path.tokens:
        is_next = token.segment == first.segment and token.position == first.position + 1
        if is_next and re.fullmatch("0?[0-9]", token.text):
            path.intensity, token.role = float(token.text), Role.TAKE


def _add_root_tokens(paths: Sequence[ParsedPath], root: Path) -> None:
    """Add the name of `root` as the subject of paths such as `neutral.obj` and `pre/scan.obj`."""
    anonymous_paths = {
        path
        for path in paths
        if (path.expression or path.select_tokens(Role.VISIT, Role.TAKE))
        and not path.select_tokens(Role.CANDIDATE, Role.INDEX)
    }
    if any(path.expression for path in anonymous_paths):
        anonymous_paths |= {p for p in paths if not p.expression and not p.get_directory_key()}
    for path in anonymous_paths:
        for token in path.select_tokens(Role.VISIT):
            if token.text[-1].isdigit():  # `T1/` or `session1/` may be one subject's capture
                token.role = Role.CANDIDATE
        path.tokens.insert(0, Token(root.name or "root", ROOT_SEGMENT, 1))


def _apply_repeated_directories(paths: Sequence[ParsedPath]) -> None:
    """Classify `lab` as a group and `x` as a take in `lab/ann/x/ann_sad.obj`: `ann` repeats."""
    repeated_segments: dict[Path, list[str]] = {}
    for path in paths:
        tokens = path.select_tokens(Role.CANDIDATE, Role.GROUP)
        name_words = set(build_key(path.get_name_tokens()))
        words_by_segment = defaultdict(set)
        for token in tokens:
            if token.segment != NAME_SEGMENT:
                words_by_segment[token.segment].add(normalise_name(token.text))
        segments = [name for name, words in words_by_segment.items() if words <= name_words]
        directory_words = {word for name in segments for word in words_by_segment[name]}
        for token in tokens:
            if token.segment == NAME_SEGMENT and normalise_name(token.text) in directory_words:
                token.role = Role.GENERIC
        candidate_segments = {token.segment for token in path.select_tokens(Role.CANDIDATE)}
        segments = [name for name in segments if name in candidate_segments]
        if segments and path.expression and NAME_SEGMENT not in candidate_segments:
            repeated_segments[path.relative_path.parent] = segments
    for path in paths:
        if segments := repeated_segments.get(path.relative_path.parent, []):
            role = Role.GROUP
            for token in path.select_tokens(Role.CANDIDATE):
                if token.segment in segments:
                    role = Role.TAKE
                elif token.segment != NAME_SEGMENT:
                    token.role = role


def _classify_take_numbers(paths: Sequence[ParsedPath]) -> None:
    """Classify the numbers in `P01/1.obj` and `ann_sad_12.obj` as take numbers.

    Unless numbering restarts for each candidate, one like `007` may identify a subject, and so
    may numbers that each occur with several expressions.
    """
    numbers: list[tuple[Token, TokenKey]] = []
    expressions_by_number = defaultdict(set)
    for path in paths:
        has_expression = any(t.role is Role.EXPRESSION for t in path.get_name_tokens())
        tokens = path.select_tokens(Role.CANDIDATE, Role.GROUP)
        for index, token in enumerate(tokens[1:], 1):
            if token.segment != NAME_SEGMENT or tokens[index - 1].role is Role.GROUP:
                continue
            is_counter = token.digits != token.text or not has_expression
            if token.digits and (
                path.follows_expression(token) or (is_counter and path.get_directory_key())
            ):
                numbers.append((token, build_key(tokens[:index])))
                expressions_by_number[token.digits].add(path.expression)
    prefix_counts = Counter(digits for digits, _ in {(t.digits, key) for t, key in numbers})
    restarts = any(count > 1 for count in prefix_counts.values())
    is_crossed = sum(len(expressions) > 1 for expressions in expressions_by_number.values()) > 1
    if not any(path.expression for path in paths) and _may_number_subjects(numbers, restarts):
        return
    for token, _ in numbers:
        if restarts or (not is_crossed and re.fullmatch("[1-9]?[0-9]", token.digits)):
            token.role = Role.TAKE


def _may_number_subjects(numbers: Sequence[tuple[Token, TokenKey]], restarts: bool) -> bool:
    """Return whether the numbers in paths like `lyon/1.obj` may be subjects, and not only takes.

    They are takes if each directory has an identifier, if they start at 0 as frames do, or if
    they restart in more directories than there are numbers.
    """
    keys, values = {key for _, key in numbers}, {int(token.digits) for token, _ in numbers}
    has_identifiers = all(any(map(_IDENTIFIER.fullmatch, key)) for key in keys)
    are_takes = has_identifiers or (restarts and (0 in values or len(keys) > len(values)))
    return len(values) > 1 and not are_takes


def _classify_expression_numbers(paths: Sequence[ParsedPath]) -> None:
    """Classify the numbers in `1_neutral` and `2_smile` as takes if directories repeat them."""
    names_by_directory = defaultdict(list)
    for path in paths:
        tokens = path.get_name_tokens()
        if len(tokens) > 1 and 0 < len(tokens[0].digits) < 3 and path.get_directory_key():
            if path.relative_path.parent.name == "models_reg":  # FaceScape's layout
                tokens[0].role = Role.TAKE
            names_by_directory[path.get_directory_key()].append(tokens)
    for names in names_by_directory.values():
        numbers, suffixes = {name[0].digits for name in names}, {build_key(n[1:]) for n in names}
        if not len(numbers) == len(suffixes) == len(names):
            return
    all_names = [name for names in names_by_directory.values() for name in names]
    if len(set(map(build_key, all_names))) < len(all_names):
        for name in all_names:
            name[0].role = Role.TAKE


def _truncate_to_known_subjects(paths: Sequence[ParsedPath]) -> set[ParsedPath]:
    """Truncate the subject of `ann_pout` and `ann_closed_smile` to `ann`, given `ann_neutral`.

    Returns:
        The paths whose subject tokens are those of a path with a known expression.
    """
    known_keys = {build_key(path.subject_tokens) for path in paths if path.expression}
    neutral_keys = {build_key(p.subject_tokens) for p in paths if p.expression == NEUTRAL}
    anchored_paths = set()
    for path in paths:
        tokens = path.subject_tokens
        has_neutral = build_key(tokens) in neutral_keys
        name_start = sum(token.segment != NAME_SEGMENT for token in tokens)
        splits = [(tokens[:n], tokens[n:]) for n in range(len(tokens), name_start - 1, -1)]
        if not path.expression:  # `pout_ann` beside `neutral_ann`
            splits += [
                (tokens[:name_start] + tokens[n:], tokens[name_start:n])
                for n in range(name_start + 1, len(tokens))
            ]
        for retained_tokens, removed_tokens in splits:
            key = build_key(retained_tokens)
            if all(token.role is Role.GROUP for token in retained_tokens) or key not in known_keys:
                continue
            if path.expression:
                if not removed_tokens or any(map(path.follows_expression, retained_tokens)):
                    continue
                if not path.follows_expression(removed_tokens[0]):
                    if has_neutral or key not in neutral_keys or removed_tokens[0].digits:
                        continue
                    path.expression_prefix = [
                        t for t in removed_tokens if not path.follows_expression(t)
                    ]
            path.subject_tokens = retained_tokens
            anchored_paths.add(path)
            break
    return anchored_paths


def _separate_unrelated_files(paths: Sequence[ParsedPath]) -> None:
    """Make each file like `face.obj` a separate subject, unless the names form a pattern."""
    plain_paths = [
        path
        for path in paths
        if not path.expression
        and not path.select_tokens(Role.VISIT, Role.TAKE)
        and all(t.segment == NAME_SEGMENT or t.role is Role.GROUP for t in path.subject_tokens)
    ]
    names = [build_key(path.get_name_tokens()) for path in plain_paths]
    locations = {(n, p.relative_path.parent) for n, p in zip(names, plain_paths, strict=True)}
    directory_counts = Counter(name for name, _ in locations)
    prefixes, suffixes = {name[:1] for name in names}, {name[1:] for name in names}
    distinct_count = len(directory_counts)
    is_pattern = (  # `ann_1`, `ann_2`, `bob_1`
        all(len(name) > 1 for name in names)
        and 1 < len(prefixes) < distinct_count
        and (len(suffixes) < distinct_count or all(name[-1][-1].isdigit() for name in names))
    )
    for path, name in zip(plain_paths, names, strict=True):
        needs_group = len(locations) > distinct_count and path.select_tokens(Role.GROUP)
        if not is_pattern and not needs_group and directory_counts[name] == 1:
            path.subject_tokens = []
