"""Files of parameters as people save them, and the jobs that their rows make."""

import codecs
import json

import pytest

from hub.cli.backlog.files import File
from hub.cli.backlog.manifests import manifests_in
from hub.cli.backlog.parameters import reading
from hub.cli.backlog.parameters.reading import read_parameter_file, table_in
from hub.cli.backlog.parameters.sweep import Sweep
from hub.errors import ConfigError
from tests.support.objects.manifests import job

CLEAN = 'lr,note\n1e-3,"a, b"\n0.10,"größe ""x""\nnext"\n'
ROWS = [["1e-3", "a, b"], ["0.10", 'größe "x"\nnext']]
SEMICOLONS = 'lr;note\n1e-3;a, b\n0.10;"größe ""x""\nnext"\n'
LINES = '{"lr": 1e-3, "note": "a, b"}\n{"note": "größe \\"x\\"\\nnext", "lr": 0.10}\n'


def read(content, name="p.csv", encoding="utf-8"):
    return table_in(File(name, content if isinstance(content, bytes) else content.encode()), encoding)


def sweep(template, content):
    return Sweep(manifests_in([File("job.json", json.dumps(template).encode())]), read(content), "p.csv")


SAME = {
    "clean": CLEAN,
    "BOM and CRLF": codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "sep=": "sep=|\n" + SEMICOLONS.replace(";", "|"),
    "empty rows and columns": '\n,,,\nlr,note,,\n1e-3,"a, b",,\n\n0.10,"größe ""x""\nnext"\n,,,\n , ,,\n',
    "padded": ' lr ,\tnote \n 1e-3 , "a, b"\n0.10 ,"größe ""x""\nnext"\n',
    "padded around quotes": '"lr" ,\t"note"\t\n1e-3,\t"a, b" \n\t"0.10"\t, \t"größe ""x""\nnext"\n',
    "a JSON list, whatever the file's name": f" [\n{LINES.replace('}', '},', 1)}]",
    "row numbers": '"","lr","note"\n"1",1e-3,"a, b"\n"2",0.10,"größe ""x""\nnext"\n',
    "JSON Lines": LINES,
    "JSON Lines from Windows": codecs.BOM_UTF8 + LINES.replace("\n", "\r\n\r\n").encode(),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_usual_form_gives_the_same_rows(content):
    table = read(content)
    assert (table.columns, table.rows) == (("lr", "note"), ROWS)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "windows-1252"])
def test_another_encoding_is_never_guessed_and_can_be_named(encoding):
    with pytest.raises(ConfigError, match=r"^p.csv: .*Save it as CSV UTF-8, or name its encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).rows == ROWS


def test_spaces_in_quotes_stay():
    assert read('a,b\n" x ", y \n').rows == [[" x ", "y"]]
    assert read('a,b\n"x,\t""y"" ,",5" z\n').rows == [['x,\t"y" ,', '5" z']]
    assert read('a\tb\tc\n1\t\t"x"\n').rows == [["1", "", "x"]]


def test_a_header_may_begin_with_a_bracket():
    assert read("[lr],seed\n1,2\n", "stdin").columns == ("[lr]", "seed")


def test_json_values_keep_their_spelling():
    row = '{"a": 1.0E+2, "b": 12345678901234567890123, "c": true, "d": null, "e": [1.50, "x"], "f": "\\u00e9\u2028"}'
    expected = [["1.0E+2", "12345678901234567890123", "true", "", '[1.50, "x"]', "é\u2028"]]
    assert read(row).rows == read(f"[\n{row}\n]", "p.json").rows == expected


BAD = {
    "it is a workbook, such as .xlsx": b"PK\x03\x04\x14\x00",
    "it is empty": "\n,,\n",
    "it has a header and no rows": "a,b\n",
    "2 columns are named 'a'": "a, a\n1,2\n",
    "give the column INDEX another name": "INDEX\n1\n",
    "line 4 has 1 value, and the header on line 1 has 2": 'a,b\n"1\n",2\n3\n',
    "line 2 has 3 values, and the header on line 1 has 2": "a,b\n0,1,2\n",
    "line 2 has a value in column 2, which the header on line 1 does not name": "My sweep,\na,b\n1,2\n",
    "line 3 repeats the header": "a,b\n1,2\na,b\n3,4\n",
    "line 2: not valid CSV": 'a,b\n1,"2\n3,4\n',
    "line 3: not valid CSV": 'a,b\n1,2\n1,"x" "y"\n',
    "line 2 has the key 'lr' 2 times": '{"lr": {"a": 1, "a": 2}}\n{"lr": 1, "l\\u0072": 2}',
    "item 1 has the key 'lr' 2 times": '[{"lr": 1, "lr": 2}]',
    "item 1 must be one whole JSON object": "[1, 2]",
    "both commas and semicolons": "a,b;c\n1,2;3\n",
    "it has 201 columns, and may have 200": ",".join(f"c{n}" for n in range(201)),
    "line 2: a row's values may have 65,536 characters": "a\n" + "x" * 70_000,
    "line 2 lacks 'b', which the first has": '{"a": 1, "b": 2}\n{"a": 1}',
    "line 2 has 'b', which the first lacks": '{"a": 1}\n{"a": 1, "b": 2}',
    "line 2 must be one whole JSON object": '{"a": 1}\n[1]',
    "line 1: a value cannot hold a NUL": '{"a": "\\u0000"}',
}


@pytest.mark.parametrize(("error", "content"), BAD.items(), ids=BAD)
def test_a_bad_file_gets_a_message_that_names_the_cause(error, content):
    with pytest.raises(ConfigError, match=f"^p.csv: .*{error}"):
        read(content)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LARGEST_FILE", 2**20)
    (path := tmp_path / "p.csv").write_bytes(b"a\n" * 2**20)
    with pytest.raises(ConfigError, match="it is larger than 1 MiB"):
        read_parameter_file(str(path))


def test_columns_are_replaced_in_one_pass_and_kubernetes_own_variables_are_left():
    template = job("a", command="$(x) $(rate (%)) $(INDEX) $(HOME) $$(x) $$$(x) $$(INDEX) 5%b")
    first, second = sweep(template, "x,rate (%)\n$(rate (%)),$(INDEX)\n7,%s\n")
    assert first.content == job("a-0", command="$(rate (%)) $(INDEX) 0 $(HOME) $$(x) $$$(rate (%)) $$(INDEX) 5%b")
    assert second.content == job("a-1", command="7 %s 1 $(HOME) $$(x) $$7 $$(INDEX) 5%b")
    assert (second.place, second.parameters) == (
        "job.json, document 1 with p.csv, line 3",
        b'{"x":"7","rate (%)":"%s"}',
    )


@pytest.mark.parametrize("value", ['"], "privileged": true, "x": ["', "a\nb: {c", "\\", "null", "12", ""])
def test_a_value_stays_one_text(value):
    (made,) = sweep(job("a", command="$(x)"), json.dumps({"x": value}))
    assert made.content == job("a-0", command=value)


def test_a_column_cannot_make_a_key():
    with pytest.raises(ConfigError, match=r"the key '\$\(x\)' names a column"):
        sweep(job("a") | {"$(x)": 1}, "x\nspec\n")


def test_an_unused_column_a_formatted_number_and_an_empty_value_are_warned_of():
    assert list(sweep(job("a", command="$(lr) $(Seed)"), "lr;seed\n0.5;1\n0,1;0,2\n;Total\n").warnings()) == [
        "p.csv, line 4: lr is empty, and the row makes a job all the same",
        "p.csv, line 3: lr is 0,1, and the job gets it so, not in a form like 1000.5",
        "the manifest has no $(seed), so that column of p.csv changes no job",
    ]


def test_a_file_without_its_header_is_refused():
    with pytest.raises(ConfigError, match=r"uses no column of p.csv.* has '0.1', '7'"):
        sweep(job("a", command="$(lr) $(seed)"), "0.1,7\n0.2,8\n")
