import csv
import gzip
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ado.system import userfile as text
from ado.system.errors import InputError
from ado.system.tables import Numbers, find_table, split
from ado.system.text import read_text
from ado.system.userfile import UserFile


def file_of(content):
    Path("f").write_bytes(content if isinstance(content, bytes) else content.encode())
    return UserFile("f")


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_encoding_gives_the_same_lines(encoding, pack):
    file = file_of(pack("time µs\r\n\x1b[1m12\x1b[0m\rend".encode(encoding)))
    assert list(file.lines()) == ["time µs\n", "12\n", "end"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n", "empty"),
        (gzip.compress(b"abc" * 99, mtime=0)[:-9], "gzip data is cut off"),
    ],
)
def test_unusable_content_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        file_of(content)


def test_what_is_no_file_is_refused_without_waiting_for_it():
    os.mkfifo("pipe")
    for path, cause in (
        ("pipe", "a pipe"),
        (".", "a folder"),
        ("absent", "no such file"),
        ("x" * 5000, "too long"),
    ):
        with pytest.raises(InputError, match=cause):
            UserFile(path)


def test_the_size_limit_holds_before_reading_and_while_unpacking():
    with Path("huge").open("wb") as sparse:
        sparse.truncate(text.MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"limit of 8\.00 GB"):
        UserFile("huge")
    bomb = file_of(gzip.compress(b"a\n" * 10_000))
    bomb.limit(1000)
    for reader in (bomb.read_bytes, lambda: list(bomb.lines())):
        with pytest.raises(InputError, match="limit"):
            reader()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("12,532,580,352", 12_532_580_352),
        ("12 837 852,30", 12_837_852.3),
        ("12\u202f837,5", 12_837.5),
        ("9.420.231,80", 9_420_231.8),
        ("27'911.98", 27_911.98),
        ("12,34,567.5", 1_234_567.5),
        ("0,125", 0.125),
        ("1234,567", 1234.567),
        ("1,25E+10", 1.25e10),
        ("\u22123.5 %", -3.5),
        ("n/a", None),
        ("no data", None),
        (" ", None),
    ],
)
def test_numbers_of_any_locale(cell, value):
    assert Numbers(file_of("x")).parse(cell) == value


@pytest.mark.parametrize("cell", ["1.2.3", "1,2,3", "12 34", "1_000", "0x10", "²", "1e999", "9" * 400, "."])
def test_what_is_no_number_is_an_error(cell):
    with pytest.raises(InputError, match="line 4"):
        Numbers(file_of("x")).parse(cell, 4)


def test_an_ambiguous_number_follows_the_rest_of_its_file():
    for others, value in ((["0.5"], 1234), (["0,5"], 1.234), (["1,000,000"], 1234), (["1.000.000"], 1.234)):
        numbers = Numbers(file_of("x"))
        numbers.learn(others)
        assert numbers.parse("1,234") == value


@pytest.mark.parametrize("others", [[], ["0.5", "0,5"]])
def test_an_ambiguous_number_is_never_guessed(others):
    numbers = Numbers(file_of("x"))
    numbers.learn(others)
    with pytest.raises(InputError, match=r"line 2: '1,234' is ambiguous.*--decimal"):
        numbers.parse("1,234", 2)
    assert Numbers(file_of("x"), ",").parse("1,234") == 1.234


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_table_is_found_under_titles_and_stray_quotes(delimiter):
    content = 'My "profile\n\nName,Time\nsaid "hi\n"k<1,2>",5\n,\n'.replace(",", delimiter)
    table = find_table(file_of(content), lambda cells: "Time" in cells)
    assert (table.header, table.line) == (["Name", "Time"], 3)
    assert list(table.rows())[-1] == (5, [f"k<1{delimiter}2>", "5"])


@settings(max_examples=500, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.text('",a ', max_size=12))
def test_the_fast_split_agrees_with_the_csv_module(line):
    assert split(line + "\n", ",") == next(csv.reader([line + "\n"], skipinitialspace=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_source_or_a_config_reads_the_same_in_every_encoding(encoding):
    source = "// Größe: 5 µs, “fast”\n#define TILE 16\n"
    Path("f").write_bytes(source.replace("\n", "\r\n").encode(encoding))
    assert read_text(Path("f")) == source


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk"])
def test_a_comment_in_another_code_page_leaves_the_code_whole(encoding):
    code = "__global__ void fill(float* x) {\n  x[threadIdx.x] = 1;\n}\n"
    Path("f").write_bytes(f"// 行列\n{code}".encode(encoding))
    assert read_text(Path("f")).endswith(f"\n{code}")


@pytest.mark.parametrize("start", ["a" * 7, "a" * 8, "\x1b[32mok\x1b[0m\n" * 90_000], ids=len)
def test_a_long_file_is_utf_8_wherever_its_head_ends(start):
    assert list(file_of(start + "1 µs, 2…\n" * 120_000).lines())[-1] == "1 µs, 2…\n"
