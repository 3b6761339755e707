"""Files as people save them."""

import codecs
import json

import pytest
import yaml

from hub.cli.backlog.files import File, read_files
from hub.cli.backlog.manifests import manifests_in, repeated
from hub.cli.backlog.yaml_reader import YamlReader
from hub.errors import ConfigError, InvalidObjectError
from tests.support.objects.manifests import job

A, B = job("a"), job("b")
BOTH = yaml.safe_dump_all([A, B])


def read(content):
    return list(manifests_in([File("f", content if isinstance(content, bytes) else content.encode())]))


@pytest.mark.parametrize(
    "content",
    [
        BOTH,
        BOTH.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + BOTH.encode(),
        BOTH.encode("utf-16"),
        f"# A sweep\n---\n---\n{BOTH}---\n# The end\n",
        json.dumps([A, B]),
        codecs.BOM_UTF8 + json.dumps({"kind": "List", "items": [A, B]}, indent=2).encode(),
        yaml.safe_dump({"kind": "JobList", "items": [A, B]}),
        f"{json.dumps(A)}\r\n\r\n{json.dumps(B)}",
        f"{json.dumps(A)}\n---\n{json.dumps(B)}",
        f"{json.dumps(A)}\n\n---\n{json.dumps(B)}",
    ],
    ids=range(11),
)
def test_every_usual_form_gives_the_same_manifests(content):
    found = read(content)
    assert [manifest.content for manifest in found] == [A, B]
    assert 0 < found[0].progress < found[1].progress <= 1


def test_scalars_mean_what_they_mean_to_kubectl():
    text = "[0644, 0x1f, 1_000, 1e3, 089, 1.5, 1:30, 2026-01-02, y, Off, ~, '1', !!str 2, 100m, -, .5, 1e999]"
    ((values, _),) = YamlReader(text.encode())
    expected = [
        420,
        31,
        1000,
        1000.0,
        89.0,
        1.5,
        "1:30",
        "2026-01-02",
        True,
        False,
        None,
        "1",
        "2",
        "100m",
        "-",
        0.5,
        "1e999",
    ]
    assert list(map(repr, values)) == list(map(repr, expected))


def test_anchors_are_merged_and_the_mapping_itself_wins():
    ((value, _),) = YamlReader(b"a: &base {x: 1, z: 1}\nb: {x: 2, <<: *base}")
    assert value["b"] == {"x": 2, "z": 1}


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("tail", "error"),
    [
        ("a: [", "not valid YAML"),
        ("a: 1\na: 2", "key 'a' is given twice"),
        ("just text", "it is not a Kubernetes object"),
        ("kind: Job", "it has no apiVersion"),
        ("kind: List\nitems: [3]", "item 1: it is not a Kubernetes object"),
        ("a: *b", "the anchor b is not defined"),
        ("[" * 200 + "]" * 200, "nested too deeply"),
        (BOMB, "aliases make it too large"),
    ],
    ids=range(8),
)
def test_a_bad_document_is_named(tail, error):
    with pytest.raises(InvalidObjectError, match=f"^f, document 3: .*{error}"):
        read(f"{BOTH}---\n{tail}")


def test_a_bad_line_of_json_is_named():
    with pytest.raises(InvalidObjectError, match=r"^f, document 2: line 2: not valid JSON"):
        read(f'{json.dumps(A)}\n{{"kind": ')


def test_copies_get_their_index_in_the_name_and_wherever_it_is_marked():
    copies = repeated(iter(read(json.dumps(job("a", command="run $(INDEX) $(INDEX)")))), 2)
    assert [each.content for each in copies] == [job(f"a-{n}", command=f"run {n} {n}") for n in range(2)]
    (marked,) = repeated(iter(read(json.dumps(job("a$(INDEX)z")))), 1)
    assert marked.content == job("a0z")
    with pytest.raises(ConfigError, match="--count takes one manifest"):
        next(repeated(iter(read(BOTH)), 2))


def test_a_template_that_is_nested_too_deeply_is_named():
    deep = json.dumps(A)[:-1] + ', "x": ' + "[" * 300 + "]" * 300 + "}"
    with pytest.raises(InvalidObjectError, match="f, document 1: it cannot be sent as JSON"):
        next(repeated(iter(read(deep)), 2))


def test_a_folder_gives_its_manifests_by_name(tmp_path):
    for name in ("b.yaml", "a.json", "notes.txt"):
        (tmp_path / name).write_text(name)
    assert [file.content for file in read_files([str(tmp_path)])] == [b"a.json", b"b.yaml"]
    with pytest.raises(ConfigError, match="absent: cannot read it"):
        read_files([str(tmp_path / "absent")])


@pytest.mark.parametrize("anchored", ["{}", "[{}]", "{{? {} : 1}}"], ids=["text", "list", "key"])
def test_I_9_aliases_of_a_long_text_are_refused_before_they_are_expanded(anchored):
    with pytest.raises(InvalidObjectError, match=r"aliases make it too large; .* 32 MiB of text"):
        read(f"a: &a {anchored.format('x' * 100_000)}\nb: [{', '.join(['*a'] * 40_000)}]")


def test_U_15_whatever_a_folder_has_is_read_or_named(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    for name in ("B.YAML", "notes.txt", "sub/c.yml"):
        (tmp_path / name).write_text(name)
    for recursive, read_, folder in ((False, [b"B.YAML"], "sub; -R reads"), (True, [b"B.YAML", b"sub/c.yml"], "loop")):
        told = []
        files = read_files([str(tmp_path)], recursive=recursive, tell=told.append)
        assert [file.content for file in files] == read_
        assert len(told) == 2 and "notes.txt" in told[0] and folder in told[1]


def test_U_15_json_objects_may_follow_each_other_as_jq_prints_them():
    assert [each.content for each in read(json.dumps(A, indent=2) + "\n" + json.dumps(B, indent=2))] == [A, B]
