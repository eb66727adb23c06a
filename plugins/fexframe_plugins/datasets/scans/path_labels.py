"""Labels scans from their paths, where the paths are unambiguous."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from fexframe.data import NEUTRAL
from fexframe.errors import FexframeError
from fexframe.io import normalise_name
from fexframe_plugins.datasets.scans.entry import Entry
from fexframe_plugins.datasets.scans.options import (
    ALL_PATH_PARTS,
    NO_EXPRESSION,
    ONE_SUBJECT_PER_FILE,
    UNLABELLED,
    LabelOptions,
    build_ambiguity_error,
)
from fexframe_plugins.datasets.scans.path_parsing import (
    ROOT_SEGMENT,
    ParsedPath,
    build_key,
    parse_paths,
)
from fexframe_plugins.datasets.scans.path_tokens import (
    NAME_SEGMENT,
    Role,
    Token,
    is_disjoint_group_name,
    is_group_name,
    join_tokens,
)

_SOURCE = re.compile(rf"{NAME_SEGMENT}|word\d+|directory\d+(\.word\d+)?")
_SUBJECT_ID = re.compile(r"(p|s|pt|sub|subj|subject|participant|patient)\d+", re.IGNORECASE)


def is_path_source(value: str) -> bool:
    """Return whether `value` of `subject_from` or `expression_from` names parts of a path."""
    return value == ALL_PATH_PARTS or all(map(_SOURCE.fullmatch, value.split("+")))


def label_from_paths(entries: Sequence[Entry], root: Path, options: LabelOptions) -> None:
    """Fill blank labels from paths such as `s004/s004_anger_4.obj` and `happy/ann.ply`.

    Args:
        entries: Scans below `root`. Labels that they already have are kept.
        root: The directory that `directory1` is a child of.
        options: The label sources that the user has selected, if any.

    Raises:
        FexframeError: The paths can be grouped into subjects in several ways, or an option names
            no part of a path.
    """
    subject_from, expression_from = options.subject_from, options.expression_from
    if subject_from not in ("", ONE_SUBJECT_PER_FILE) and not is_path_source(subject_from):
        raise _build_source_error("subject_from", subject_from)
    if expression_from not in ("", NO_EXPRESSION) and not _SOURCE.fullmatch(expression_from):
        raise _build_source_error("expression_from", expression_from)
    paths = parse_paths(entries, root, expression_from)
    for path in paths:
        if expression_from not in ("", NO_EXPRESSION) and not path.expression:
            raise FexframeError(f"expression_from: {path.relative_path} has no {expression_from}")
    _assign_subjects([path for path in paths if not path.entry.subject], root, subject_from)
    _assign_expressions(paths)
    for path in paths:
        groups = [t for t in path.select_tokens(Role.GROUP) if t.segment != NAME_SEGMENT]
        tags = {
            "group": join_tokens([token for token in groups if is_group_name(token.text)]),
            "visit": join_tokens(path.select_tokens(Role.VISIT)),
        }
        path.entry.tags = {name: text for name, text in tags.items() if text} | path.entry.tags


def _build_source_error(option: str, value: str) -> FexframeError:
    return FexframeError(
        f"{option} must be a manifest's column or a part of the path, such as directory1, name "
        f"or word1; got '{value}'"
    )


def _assign_subjects(paths: Sequence[ParsedPath], root: Path, subject_from: str) -> None:
    if subject_from == ONE_SUBJECT_PER_FILE:
        return
    if subject_from not in ("", ALL_PATH_PARTS):
        for path in paths:
            parts = [_read_source(path, source, root) for source in subject_from.split("+")]
            if not all(parts):
                raise FexframeError(f"subject_from: {path.relative_path} has no {subject_from}")
            path.entry.subject = "_".join(parts)
        return
    paths = [path for path in paths if path.subject_tokens]
    subjects = _name_subjects(paths)
    if not subject_from and (interpretations := _find_coarser_partitions(paths, subjects)):
        raise build_ambiguity_error(
            f"the paths in {root} can be grouped into subjects in more than one way",
            "subject_from",
            interpretations | {ALL_PATH_PARTS: subjects},
            [path.relative_path.as_posix() for path in paths],
        )
    for path, subject in zip(paths, subjects, strict=True):
        path.entry.subject = subject


def _read_source(path: ParsedPath, source: str, root: Path) -> str:
    if source == ROOT_SEGMENT:
        return root.name
    tokens = [token for token in path.tokens if source in (token.segment, token.source)]
    return join_tokens([token for token in tokens if token in path.subject_tokens] or tokens)


def _compute_partition(labels: Iterable[Hashable]) -> tuple[int, ...]:
    """Return a value that is equal for two labellings which group the files identically."""
    indices: dict[Hashable, int] = {}
    return tuple(indices.setdefault(label, len(indices)) for label in labels)


def _name_subjects(paths: Sequence[ParsedPath]) -> list[str]:
    """Return the shortest names that distinguish all paths with different subject tokens."""
    partition = _compute_partition(build_key(path.subject_tokens) for path in paths)
    for names in zip(*map(_list_subject_names, paths), strict=True):
        if _compute_partition(map(normalise_name, names)) == partition:
            return list(names)
    return ["_".join(token.text for token in path.subject_tokens) for path in paths]


def _list_subject_names(path: ParsedPath) -> list[str]:
    """Return the possible names, in order of preference."""
    tokens = path.subject_tokens
    words = [token for token in tokens if token.segment == NAME_SEGMENT]
    segments = [t.segment for t in tokens if t not in words and t.role is not Role.GROUP]
    directory = [token for token in tokens if token.segment in segments[-1:]]
    leading_words = [token for token in words if not path.follows_expression(token)]
    outer_directory = [token for token in tokens if token.segment in segments[:1]]
    choices = (
        directory or leading_words or words,
        outer_directory or words,
        leading_words or words,
        words or directory,
    )
    return [join_tokens(choice or tokens) for choice in (*choices, tokens)]


def _find_coarser_partitions(
    paths: Sequence[ParsedPath], subjects: Sequence[str]
) -> dict[str, list[str]]:
    """Return, by source, each other grouping in which one token or segment is the subject."""
    tokens_by_source: dict[str, dict[ParsedPath, list[Token]]] = {}
    first_sources: set[str] = set()
    for path in paths:
        candidates = [token for token in path.subject_tokens if token.role is not Role.GROUP]
        for token in candidates:
            segment_tokens = [t for t in path.subject_tokens if t.segment == token.segment]
            sources = {token.segment: segment_tokens}
            if _is_separable(token, segment_tokens):
                sources[token.source] = [token]
            for source, tokens in sources.items():
                tokens_by_source.setdefault(source, {})[path] = tokens
            if token is candidates[0]:
                first_sources.update(sources)
    interpretations = {}
    # `patients/1` and `controls/1` are never one subject. `patients/ann` may be filed twice.
    groups = [
        build_key(token for token in path.subject_tokens if is_disjoint_group_name(token.text))
        if _has_digits(path.subject_tokens)
        else ()
        for path in paths
    ]
    partitions = {_compute_partition(map(normalise_name, subjects))}
    for source, tokens_by_path in tokens_by_source.items():
        is_first = source in first_sources
        if len(set(map(build_key, tokens_by_path.values()))) == 1:
            is_plausible = _may_be_one_subject(tokens_by_path, is_first)
        else:
            is_plausible = is_first or (
                len(tokens_by_path) == len(paths)
                and all(_is_label(path, tokens) for path, tokens in tokens_by_path.items())
            )
        labels = [
            join_tokens(tokens_by_path.get(path, [])) or subject
            for path, subject in zip(paths, subjects, strict=True)
        ]
        partition = _compute_partition(zip(groups, map(normalise_name, labels), strict=True))
        if is_plausible and partition not in partitions:
            partitions.add(partition)
            interpretations[source] = labels
    return interpretations


def _has_digits(tokens: Iterable[Token]) -> bool:
    return any(character.isdigit() for token in tokens for character in token.text)


def _is_separable(token: Token, segment_tokens: list[Token]) -> bool:
    """Return whether `token` may be a separate field: true in `P01_b/`, false in `ann_lee/`."""
    return token.segment == NAME_SEGMENT or _has_digits(segment_tokens)


def _is_label(path: ParsedPath, tokens: list[Token]) -> bool:
    """Return False for a stem with no expression or digit, which may be an exporter's default."""
    return tokens[0].segment != NAME_SEGMENT or bool(path.expression) or _has_digits(tokens)


def _ends_with_take_number(path: ParsedPath) -> bool:
    """Return whether the path is like `ann/sad_2` or `ann/sad/2`."""
    *leading_tokens, token = path.subject_tokens
    return (
        token is path.tokens[-1]
        and len(token.text) < 3
        and bool(leading_tokens and token.digits)
        and leading_tokens[-1].role is not Role.GROUP
    )


def _may_be_one_subject(tokens_by_path: dict[ParsedPath, list[Token]], is_first: bool) -> bool:
    """Return whether tokens that never vary may be a subject, and not only a common prefix."""
    tokens = next(iter(tokens_by_path.values()))
    if len(tokens) == 1 and _SUBJECT_ID.fullmatch(tokens[0].text):
        return True
    paths = list(tokens_by_path)
    if tokens[0].segment == ROOT_SEGMENT or (is_first and all(map(_ends_with_take_number, paths))):
        return True
    if not is_first or max(Counter(build_key(p.subject_tokens) for p in paths).values()) > 1:
        return False
    last_tokens = [path.subject_tokens[-1] for path in paths]
    is_parent = tokens[0].segment != NAME_SEGMENT and all(
        last.segment == NAME_SEGMENT
        and (last.digits or not path.expression)
        and {token.segment for token in path.subject_tokens} == {tokens[0].segment, NAME_SEGMENT}
        for path, last in zip(paths, last_tokens, strict=True)
    )
    return is_parent or len({path.expression for path in paths}) > 1


def _assign_expressions(paths: Sequence[ParsedPath]) -> None:
    """Set each expression. Given `ann_neutral`, that of `ann_pout` is pout, not neutral."""
    labelled_subjects = {
        normalise_name(path.entry.subject) for path in paths if path.expression
    } - {""}
    neutral_subjects = {
        normalise_name(path.entry.subject) for path in paths if path.expression == NEUTRAL
    }
    for path in paths:
        entry, expression = path.entry, path.expression
        if path.expression_prefix:
            expression = "_".join(build_key(path.expression_prefix)) + f"_{expression}"
        elif not expression and (subject := normalise_name(entry.subject)) in labelled_subjects:
            subject_words = re.split(r"[\s_.,()-]+", subject)
            tokens = [
                token
                for token in path.get_name_tokens()
                if token.role in (Role.CANDIDATE, Role.GENERIC)
                and not token.digits
                and normalise_name(token.text) not in subject_words
            ]
            if any(token.role is Role.CANDIDATE for token in tokens):
                expression = "_".join(build_key(tokens))
            elif subject in neutral_subjects:
                expression = UNLABELLED
        if not entry.expression:
            entry.expression = expression
            entry.intensity = path.intensity if entry.intensity is None else entry.intensity
