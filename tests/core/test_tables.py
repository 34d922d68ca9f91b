import csv
import io
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ulmus.core import tables
from ulmus.core.errors import UsageError
from ulmus.core.tables import Columns, column_name, read_rows

SHARED = Path(__file__).parents[3] / "shared"
COLUMNS = ("input", "output")
ROWS = [{"input": "bear, cat", "output": "bear"}, {"input": 'a "gnu"\nor émeu', "output": "gnu"}]
CSV = 'input,output\n"bear, cat",bear\n"a ""gnu""\nor émeu",gnu\n'
SEMICOLONS = 'input;output\nbear, cat;bear\n"a ""gnu""\nor émeu";gnu\n'
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
CELLS = st.text('ab ,;|\t"\né\f\u2028', min_size=1).map(str.strip).filter(bool)


def read(content, name="t.csv", columns=COLUMNS):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(Path(name), Columns(columns, "Add it."))


def refusal(*arguments):
    with pytest.raises(UsageError) as caught:
        read(*arguments)
    return str(caught.value)


def test_column_names_lose_case_spaces_and_dashes():
    assert column_name(" Right -  ANSWER\xa0") == column_name("right-answer") == "right_answer"


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), st.sampled_from(",;\t|"), st.booleans())
def test_what_the_csv_module_writes_is_read_back(rows, separator, quote_all):
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(file := io.StringIO(), delimiter=separator, quoting=quoting).writerows([COLUMNS, *rows])
    assert read(file.getvalue()) == [dict(zip(COLUMNS, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.CSV", CSV.rstrip()),
        ("t.csv", SEMICOLONS),
        ("t.tsv", SEMICOLONS.replace(";", "\t")),
        ("t.txt", SEMICOLONS.replace(";", " | ")),
        ("t.csv", "\ufeffsep=;\n" + SEMICOLONS),
        ("t.csv", "sep=:\n" + SEMICOLONS.replace(";", ":")),
        ("t.csv", CSV.replace("\n", "\r\n")),
        ("t.csv", CSV.replace("\n", "\r")),
        ("t.csv", CSV.replace("input,output", ' INPUT\t, "Output" ')),
        ("t.csv", 'input, output\n "bear, cat" , bear \n\t"a ""gnu""\nor émeu"\xa0, "gnu" \n'),
        ("t.csv", "\n,\n" + CSV.replace("bear\n", 'bear\n\n , ,\n"",""\n') + ",\n\n"),
        ("t.csv", SEMICOLONS.replace("output\n", "output;;\n").replace("bear\n", "bear;;;\n")),
        ("t.csv", 'Animals, by size\n"Draft; see input\n\n' + SEMICOLONS),
        ("t.csv", ',input,output\n0,"bear, cat",bear\n1,"a ""gnu""\nor émeu",gnu\n'),
        ("t.jsonl", "\ufeff\n" + JSONL.replace("\n", "\r\n \r\n")),
        ("t.NDJSON", JSONL.replace('"input"', '" Input"') + '{"input": null}'),
        ("t.json", json.dumps(ROWS, indent=2)),
        ("t.json", json.dumps({"metadata": {}, "examples": dict(enumerate(ROWS))})),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, content):
    assert read(content, name) == ROWS


def test_other_named_columns_are_kept():
    assert read("input,output,Side note\na,b,c\nd,e\n") == [
        {"input": "a", "output": "b", "side_note": "c"},
        {"input": "d", "output": "e", "side_note": ""},
    ]


def test_one_required_column_is_enough_to_find_the_separator():
    assert read("input;n\na, b;1\n", "t.csv", ["input"]) == [{"input": "a, b", "n": "1"}]
    assert read("input\na, input\n", "t.tsv", ["input"]) == [{"input": "a, input"}]


def test_json_values_become_text():
    line = '{"input": ["é", 1.5], "output": false, "n": 0, "note": null, "text": "a\u2028b"}'
    row = {"input": '["é", 1.5]', "output": "false", "n": "0", "note": "", "text": "a\u2028b"}
    assert read(line, "t.jsonl") == [row]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "Title\nQuestion;Answer\na, b, c;d\n", "line 2: there is no column 'input'"),
        ("t.csv", "Input;Label\na;b\n", "The columns are: input, label. Add it"),
        ("t.csv", "input,output,Input\na,b,c\n", "line 1: the column 'input' stands twice"),
        ("t.csv", "Title\n\n" + CSV + "bear, cat,bear\n", "line 7: the header has no name for the cell"),
        ("t.csv", "input,output,,\nbear, cat,bear,\n", "line 2: the header has no name for the cell 'bear'"),
        ("t.csv", CSV + 'a,"b\nc,d\n', "line 5: a cell opens with a quote"),
        ("t.csv", 'input,output\n"a,b\n"c, d",e\n', "line 2: a cell opens with a quote"),
        ("t.csv", 'input,output\n"Hi" she said,b\n', "line 2: a cell opens with a quote"),
        ("t.csv", CSV + "a, \n", "line 5: 'output' is empty"),
        ("t.csv", CSV + "a\n", "line 5: 'output' is empty"),
        *(("t.csv", content, "has no rows") for content in ["", " \n", "input,output\n,\n"]),
        *(("t.csv", CSV.encode(code), '"CSV UTF-8"') for code in ["utf-16", "cp1252"]),
        ("t.csv", "input,output\na,b\n".encode("utf-16-le"), '"CSV UTF-8"'),
        ("t.xlsx", b"PK\x03\x04", '"CSV UTF-8"'),
        ("t.jsonl", JSONL + '\n{"input": "a"}', "line 4: there is no column 'output'"),
        ("t.jsonl", JSONL + '{"input": "a", "output": null}', "line 3: 'output' is empty"),
        ("t.jsonl", '{"input": 1, "Input": 2, "output": 3}', "line 1: the column 'input' stands twice"),
        ("t.jsonl", '{"input": 1, "input": 2, "output": 3}', "line 1: the key 'input' stands twice"),
        ("t.jsonl", JSONL + '{"input": ', "line 3, column 10: not valid JSON"),
        ("t.jsonl", '["a", "b"]', "line 1: not an object"),
        ("t.json", JSONL, "line 2, column 1: not valid JSON (Extra data). Mend it, or name the file .jsonl"),
        ("t.json", '{"examples": {"7": {"input": "a", "output": ""}}}', "example 7: 'output' is empty"),
        ("t.json", '{"annotations": []}', "has no examples"),
        ("t.json", "[]", "has no rows"),
        pytest.param("t.json", "[" * 200_000, "nested too deeply", id="deep"),
        pytest.param("t.json", "9" * 5000, "too many digits", id="long number"),
    ],
)
def test_a_refusal_names_the_file_the_place_and_the_cause(name, content, message):
    assert message in (said := refusal(content, name))
    assert said.startswith(name)


def test_no_depth_of_nesting_crashes():
    for depth in range(sys.getrecursionlimit() - 200, sys.getrecursionlimit()):
        try:
            read(f'{{"input": {"[" * depth}{"]" * depth}, "output": 1}}', "t.jsonl")
        except UsageError as error:
            assert "nested too deeply" in str(error)


def test_a_missing_file_is_named():
    with pytest.raises(UsageError, match=r"absent\.csv: No such file"):
        read_rows(Path("absent.csv"), Columns(COLUMNS, "Add it."))


def test_a_file_over_200_mb_is_refused_unread():
    with Path("t.csv").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(UsageError, match="larger than 200 MB"):
        read_rows(Path("t.csv"), Columns(COLUMNS, "Add it."))


@pytest.mark.parametrize(("name", "text"), [("t.csv", CSV), ("t.jsonl", JSONL), ("t.json", json.dumps(ROWS))])
def test_rows_are_limited(name, text, monkeypatch):
    monkeypatch.setattr(tables, "_MAX_ROWS", 2)
    assert read(text, name) == ROWS
    monkeypatch.setattr(tables, "_MAX_ROWS", 1)
    assert "more than 1 rows" in refusal(text, name)


def test_a_cell_may_have_a_million_characters():
    cell = "a, b\n" * 199_999 + "c" * 5
    assert read(f'input,output\n"{cell}",{"d" * 10**6}\n') == [{"input": cell, "output": "d" * 10**6}]


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
@pytest.mark.parametrize("task", ["antonyms", "larger_animal", "sentiment"])
@pytest.mark.parametrize("part", ["induce", "execute"])
def test_the_instruction_induction_files_are_read_whole(part, task):
    path = SHARED / "data" / "instruction-induction" / part / f"{task}.json"
    assert read_rows(path, Columns(COLUMNS, "Add it.")) == list(
        json.loads(path.read_bytes())["examples"].values()
    )
