import numpy as np
import pytest

from fexframe.errors import ScanError
from fexframe.io.fap import EXPRESSIONS, VISEMES, FapFrame, read_fap

HEADER_NAMES = [b"smile", b"C:\\My Files\\take 2", b"", "caf\u00e9".encode("cp1252"), b"25 108"]


def format_flags(*faps, flag_count=68):
    return " ".join(str(int(fap in faps)) for fap in range(1, flag_count + 1))


def parse_lines(tmp_path, *lines, header="2.1 test 25 1", **options):
    (tmp_path / "a.fap").write_text("\n".join([header, *lines]))
    return read_fap(tmp_path / "a.fap", **options)


def generate_fap_file(rng):
    """Return the content of a file in a random dialect, and its expected frames."""
    is_xface, flag_count = rng.random() < 0.5, rng.choice([68, 69])
    lines, frames = [], []
    for frame_number in np.cumsum(rng.integers(1, 4, rng.integers(1, 6))) - 1:
        faps = 1 + np.flatnonzero(rng.random(flag_count) < rng.random())
        tokens, values, visemes, expressions = [frame_number], {}, {}, {}
        for fap in faps:
            if fap == 1:
                index, second_index = rng.choice(14, 2, replace=False)
                weight = rng.integers(1, 63) if is_xface else 63
                tokens += [index + 1, second_index + 1, weight, 0] if is_xface else [index + 1]
                visemes = {VISEMES[index]: weight / 63}
                visemes |= {VISEMES[second_index]: (63 - weight) / 63} if is_xface else {}
            elif fap == 2:
                index, weight = rng.integers(6), rng.integers(1, 64) if is_xface else 63
                tokens += [0, 9, index + 1, weight, 0, 0] if is_xface else [index + 1]
                expressions = {EXPRESSIONS[index]: weight / 63}
            else:
                value = round(rng.normal(0, 300), rng.choice([None, 3]))
                tokens.append(value)
                values |= {fap: value} if fap < 69 else {}
        lines.append(format_flags(*faps, flag_count=flag_count))
        lines.append(rng.choice([" ", "\t"]).join(map(str, tokens)))
        lines += [rng.choice(["", "# a comment 1 2 3"])] * rng.integers(2)
        frames.append(FapFrame(frame_number, values, visemes, expressions))
    header = b"2.1 " + HEADER_NAMES[rng.integers(len(HEADER_NAMES))] + b" 29.97 %d" % len(frames)
    prefix = [b"", b"\xef\xbb\xbf", b"# made by a test\n"][rng.integers(3)]
    newline = [b"\n", b" \r\n", b"\r"][rng.integers(3)]
    return prefix + newline.join([header, *map(str.encode, lines)]), frames


@pytest.mark.parametrize("seed", range(60))
def test_read_fap_parses_random_dialect(tmp_path, seed):
    content, frames = generate_fap_file(np.random.default_rng(seed))
    (tmp_path / "a.fap").write_bytes(content)
    sequence = read_fap(tmp_path / "a.fap", "zero")
    assert list(sequence.frames) == frames
    assert sequence.times[-1] == pytest.approx((frames[-1].number - frames[0].number) / 29.97)


def test_read_fap_names_required_encoding(tmp_path):
    (tmp_path / "a.fap").write_text(f"2.1 a 25 1\n{format_flags(3)}\n0 5\n", "utf-16")
    with pytest.raises(ScanError, match="not UTF-8 text"):
        read_fap(tmp_path / "a.fap")


def test_read_fap_rejects_corrupt_file_or_returns_finite_frames(tmp_path):
    rng, error_count = np.random.default_rng(0), 0
    for _ in range(300):
        content = bytearray(generate_fap_file(rng)[0])
        start = rng.integers(len(content))
        content[start : start + rng.integers(200)] = rng.bytes(rng.integers(4))
        (tmp_path / "a.fap").write_bytes(content)
        try:
            sequence = read_fap(tmp_path / "a.fap")
        except ScanError as error:
            error_count += "a.fap" in str(error)
        else:
            assert all(np.isfinite([*frame.values.values()]).all() for frame in sequence.frames)
            assert (np.diff(sequence.times) > 0).all()
    assert error_count > 200


def test_read_fap_holds_unflagged_values_by_default(tmp_path):
    lines = format_flags(2, 3), "0 1 100", format_flags(4), "1 7"
    expected = FapFrame(1, {3: 100, 4: 7}, {}, {"happiness": 1})
    assert parse_lines(tmp_path, *lines).frames[1] == expected
    assert parse_lines(tmp_path, *lines, unflagged="zero").frames[1] == FapFrame(1, {4: 7})


@pytest.mark.parametrize(
    ("header", "lines", "message"),
    [
        ("v 1 2 3", [], "not an ASCII .fap.*got 'v 1 2 3'"),
        ("2.1 a 0 1", [], "not an ASCII .fap"),
        ("# only a comment", [], "not an ASCII .fap"),
        ("2.1 a 25 0", [], "no frames"),
        ("2.1 a 25 2", [format_flags(3), "0 1"], "1 of 2 frames"),
        ("2.1 a 25 1", [format_flags(3)], "line 2 have no values"),
        ("2.1 a 25 1", [format_flags(3, flag_count=67), "0 1"], "line 2 must .*68 or 69.*got 67"),
        ("2.1 a 25 1", [format_flags(3, 4), "0 1"], "line 3 has 1 values for 2 flags"),
        ("2.1 a 25 1", [format_flags(3), "0 nan"], "'nan' is not a number"),
        ("2.1 a 25 1", [format_flags(3), "0 1,5"], "'1,5' is not a number"),
        ("2.1 a 25 1", [format_flags(3), "0.5 1"], "frame number"),
        ("2.1 a 25 2", [format_flags(3), "1 1"] * 2, "line 5: frame 1 follows 1"),
        ("2.1 a 25 1", [format_flags(2), "0 7"], "expression index must be 0 to 6, not 7"),
        ("2.1 a 25 1", [format_flags(1), "0 1 2 64 0"], "viseme weight must be 0 to 63, not 64"),
    ],
)
def test_read_fap_rejects_invalid_file(tmp_path, header, lines, message):
    with pytest.raises(ScanError, match=message):
        parse_lines(tmp_path, *lines, header=header)


def test_read_fap_parses_xface_samples(shared):
    joy = read_fap(shared / "data/fap/joy.fap")
    assert (joy.rate, len(joy.frames)) == (25, 108)
    assert max(frame.values[41] for frame in joy.frames) == 150
    anger = read_fap(shared / "data/fap/anger.fap")
    assert min(frame.values[31] for frame in anger.frames) == -70
