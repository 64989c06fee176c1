"""Problems as text."""

import io

import pytest

import kernelry as kr
from kernelry.problems import ConvProblem
from kernelry.problems.notation import LONGEST_LINE
from kernelry.solvers import Notation

TEXT = "conv x=1x4x8x8 w=6x4x3x3 padding=1:2x0 layout=NHWC"
PROBLEM = ConvProblem.of((1, 4, 8, 8), (6, 4, 3, 3), padding=((1, 2), 0), channels_last=True)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.upper(),
        f'  "{TEXT}"\n',
        f"\u201c{TEXT}\u201d",
        TEXT.replace("=", " = "),
        TEXT.replace(" ", "\t\u00a0"),
        "conv layout='nhwc' w=6 x 4 x 3 x 3, x=1\u00d74\u00d78\u00d78; padding=1:2,0",
        'conv(x=(1, 4, 8, 8), w=[ 6, 4, 3, 3 ], padding=((1, 2), (0, 0)), layout="NHWC")',
    ],
)
def test_text_is_read_as_people_type_it(registry, text):
    assert registry.reader.read(text) == [PROBLEM]


@pytest.mark.parametrize(
    "problem",
    [
        PROBLEM,
        ConvProblem.of((2, 4, 9), (4, 1, 2), groups=4, padding="same", dtype="bfloat16"),
        ConvProblem.of((1, 2, 5, 6, 7), (3, 2, 1, 2, 3), stride=(1, 2, 3), dilation=(2, 1, 1)),
        ConvProblem.of((1, 2, 5, 5), (3, 2, 2, 2), bias=True, activation="relu", device="gpu:1"),
        ConvProblem.of((1, 2, 5), (3, 2, 2), channels_last=True, w_channels_last=True),
    ],
    ids=str,
)
def test_what_is_printed_reads_back(registry, problem):
    assert registry.reader.read(str(problem)) == [problem]
    assert registry.reader.read(problem.key)[0].key == problem.key


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no problem"),
        ("pond x=1x1x4", "start with a primitive"),
        ("conv", "needs x and w"),
        ("conv 1x4x8x8 w=6x4x3x3", "write name=value"),
        (f"{TEXT} X=1x4x8x8", "x is given twice"),
        (f"{TEXT} strides=2", "'strides' is unknown"),
        (f"{TEXT} stride=1 2", "whole numbers"),
        (f"{TEXT} stride=", "whole numbers"),
        (TEXT + " " * LONGEST_LINE, "10,000 characters"),
    ],
    ids=lambda text: text[-20:],
)
def test_bad_text_gets_a_clear_error(registry, text, message):
    with pytest.raises(ValueError, match=message):
        registry.reader.read(text)


def test_a_file_has_comments_blank_lines_and_continued_lines(registry):
    continued = TEXT.replace(" w=", " \\\r\n   w=")
    file = io.StringIO(f"\ufeff# a list \\\r\n\r\n{TEXT}  # one\r\n{continued}")
    assert registry.reader.read_file(file, "list") == [PROBLEM, PROBLEM]


@pytest.mark.parametrize(
    ("line", "message"),
    [("conv \\\nx=1", "needs w"), ("c\0o\0", "UTF-8"), ("#" * 10**6, "characters at most")],
    ids=lambda text: text[:10],
)
def test_a_bad_line_is_named(registry, line, message):
    with pytest.raises(ValueError, match=f"list, line 3: .*{message}"):
        registry.reader.read_file(io.StringIO(f"{TEXT}\n\n{line}\n"), "list")


def test_plugins_add_notations_and_a_broken_one_is_skipped(registry, install):
    flags = Notation("flags", lambda line: [PROBLEM] if line == "conv -n 1" else None)
    install(get_notations=[Notation("broken", lambda line: 1 / 0), flags])
    with pytest.warns(kr.KernelryWarning, match="notation broken"):
        assert registry.reader.read("conv -n 1") == [PROBLEM]
