import codecs
import gzip
from pathlib import Path

import pytest

from codegen import CodegenError
from codegen.diag import Code
from codegen.driver.options import as_flags
from codegen.support.formats import Kind, kind_of, text_source
from codegen.support.tables import table_lines
from codegen.support.words import bytes_of, words_of

MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}


@pytest.mark.parametrize("encoding", MARKS)
def test_text_with_a_byte_order_mark_and_any_line_ends(encoding):
    data = MARKS[encoding] + "a\r\nb\rGröße 大小\n".encode(encoding)
    assert kind_of(data) is Kind.TEXT
    assert text_source("f", data, Code.SYNTAX).text == "a\nb\nGröße 大小\n"


@pytest.mark.parametrize(
    ("data", "place", "message", "help"),
    [
        ("text".encode("utf-16-le"), (1, 2), "a NUL byte", "save it as UTF-8"),
        (b"text\n" * 40 + b"ab\0", (41, 3), "a NUL byte", "save it as UTF-8"),
        (gzip.compress(b"text", mtime=0), (1, 1), "compressed with gzip", "unpack it"),
    ],
)
def test_a_file_that_is_not_text_gets_a_located_error(data, place, message, help):
    with pytest.raises(CodegenError) as caught:
        text_source("f", data, Code.SYNTAX)
    (error,) = caught.value.diagnostics
    assert (error.line, error.column) == place
    assert message in error.message and help in error.help


def test_small_numbers_are_not_taken_for_wide_characters():
    assert kind_of(bytes_of([65, 66, 67, 68])) is Kind.BINARY


def test_words_are_little_endian():
    assert bytes_of([0x04030201]) == b"\1\2\3\4"
    assert list(words_of(b"\1\2\3\4\5")) == [0x04030201]


def test_table_columns_are_aligned():
    rows = [("name", "n", "end"), ("a", "100", "b")]
    assert list(table_lines(rows, left=(0, 2))) == ["name    n  end", "a     100  b"]


def test_flags_are_spelled_as_on_the_command_line():
    flags = as_flags(a_b=True, c=False, d=None, seed=0, path=Path("x"), pair=[("k", 1), ("l", 2)])
    assert flags == ["--a-b", "--seed=0", "--path=x", "--pair=k=1", "--pair=l=2"]
