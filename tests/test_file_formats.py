"""Encodings, compressions, containers and odd paths, for every reader."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import subprocess
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from attnlab.data import lines, squad
from attnlab.data.labelled import LabelledFiles
from attnlab.data.manifests import listed_in_tables
from attnlab.data.shards import paths_named
from attnlab.data.sources import files_behind, open_source, open_splits
from attnlab.data.texts import open_text
from configs.data import PairConfig
from configs.errors import UserError
from tests.processes import ROOT

TEXTS = ["Grüße, Tom.", 'Sie sagte "ja".', "Zwei\nZeilen"]


def save(path, records):
    """Writes a list of flat dictionaries in the format that the name of `path` gives."""
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    if path.suffix == ".parquet":
        with path.open("wb") as file:
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
    elif path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in [[], ["A title"], *rows]:
            workbook.active.append(row)
        workbook.create_sheet("Empty")
        workbook.save(path)
    elif path.name == "unicode.csv":
        quoted = [['"' + str(cell).replace('"', '""') + '"' for cell in row] for row in rows]
        path.write_bytes("".join("\t".join(row) + "\r\n" for row in quoted).encode("utf-16"))
    elif path.name.startswith("array"):
        path.write_text(json.dumps(records, indent=1 if "indented" in path.name else None))
    else:
        with xopen(path, "wt", threads=0) as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
    return str(path)


JSON_NAMES = ["a.ndjson", "array.json", "array.indented.json", "lines.json", "a.jsonl.zst", "a.jsonl.xz", "a.json.bz2"]


@pytest.mark.parametrize("name", [*JSON_NAMES, "a.parquet", "a.xlsx", "unicode.csv"])
def test_every_task_reads_every_kind_of_table(tmp_path, name):
    spec = save(tmp_path / name, [{"id": n, "target": text.upper(), "source": text} for n, text in enumerate(TEXTS)])
    assert list(open_source(spec, "train")) == [(text, text.upper()) for text in TEXTS]

    spec = save(tmp_path / name, [{"label": n % 2, "text": text} for n, text in enumerate(TEXTS)])
    assert LabelledFiles("", "utf-8", ()).reader.read(spec, "train") == [
        ([text], label) for text, label in zip(TEXTS, "010", strict=True)
    ]
    assert open_text(spec, "train").documents() == [(text, True) for text in TEXTS]

    (tmp_path / "a.png").touch()
    spec = save(tmp_path / name, [{"caption": text, "image": "a.png"} for text in TEXTS])
    items = listed_in_tables({}, "", "utf-8", ()).read(spec, "train")
    assert [(item.content, item.target) for item in items] == [(tmp_path / "a.png", text) for text in TEXTS]


@pytest.mark.parametrize("name", [*JSON_NAMES, "a.parquet"])
def test_questions_are_read_as_the_hub_keeps_them(tmp_path, name):
    answers = [{"text": ["Bo", "Ann"], "answer_start": [8, 0]}, {"text": [], "answer_start": []}]
    records = [{"title": "T", "context": "Ann met Bo.", "question": "Who?", "answers": answer} for answer in answers]
    assert squad.read_squad(tmp_path / save(tmp_path / name, records), "utf-8") == [
        ("Who?", "Ann met Bo.", ["Bo", "Ann"], 8, "T"),
        ("Who?", "Ann met Bo.", [], 0, "T"),
    ]


def test_questions_may_be_records_under_data(tmp_path):
    record = {"title": "T", "context": "Ann.", "question": "Who?", "answers": {"text": ["Ann"], "answer_start": [0]}}
    (tmp_path / "q.json").write_text(json.dumps({"data": [record]}))
    assert squad.read_squad(tmp_path / "q.json", "utf-8") == [("Who?", "Ann.", ["Ann"], 0, "T")]


def test_a_hub_table_may_nest_its_languages_and_mark_no_label_as_minus_one(tmp_path):
    spec = save(tmp_path / "a.parquet", [{"translation": {"de": "Ja.", "en": "Yes."}}])
    assert list(open_source(spec, "train", "en,de")) == [("Yes.", "Ja.")]

    table = pyarrow.table({"text": ["a", "b"], "label": [-1, 1]})
    declared = {"huggingface": json.dumps({"info": {"features": {"label": {"_type": "ClassLabel"}}}})}
    for metadata, labels in (({}, ["-1", "1"]), (declared, ["1"])):
        pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), spec)
        assert [example.label for example in LabelledFiles("", "utf-8", ()).reader.read(spec, "train")] == labels


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", '["one", "two"]'), ("a.csv", 'Text\n"one"\ntwo\n'), ("a.tsv", "text\none\ntwo\n")],
)
def test_documents_may_be_a_table_of_one_column(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert open_text(str(tmp_path / name), "train").documents() == [("one", True), ("two", True)]


def test_a_workbook_of_several_sheets_is_read_once_the_others_are_hidden(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Yes.", "Ja."])
    workbook.create_sheet("Notes").append(["Read me"])
    workbook.save(path := tmp_path / "a.xlsx")
    with pytest.raises(UserError, match=r"sheets 'Sheet', 'Notes'\. Hide"):
        list(open_source(str(path), "train"))
    workbook["Notes"].sheet_state = "hidden"
    workbook.save(path)
    assert list(open_source(str(path), "train")) == [("Yes.", "Ja.")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", b"PAR1 cut short", "Cannot read"),
        ("a.xlsx", b"source,target", "Cannot read"),
        ("a.txt.xz", lzma.compress(b"a\tb\n")[:-9], "Cannot read"),
        ("a.txt.bz2", bz2.compress(b"a\tb\n")[:-9], "Cannot read"),
        ("a.txt.zst", b"a\tb\n", "Cannot read"),
        ("a.pdf", b"%PDF-1.4", "Save it as plain text"),
        ("a.tar.gz", gzip.compress(b"", mtime=0), "is an archive"),
        ("a.json", b'{"text": ["a", "b"]}', "Save it as an array"),
        ("a.json", b'[\n{"text": "a"},\n]', "line 3, is not JSON"),
        ("a.json", b"[" * 100_000, "nested more deeply"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_damaged_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message) as refusal:
        open_text(str(tmp_path / name), "train").documents()
    assert name in str(refusal.value)


@pytest.mark.parametrize("setting", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("saved", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_decides(saved, setting):
    stream = io.BytesIO("\ufeffGrüße\r\n猫".encode(saved))
    assert list(lines.decode_lines(stream, "Standard input", setting)) == ["Grüße", "猫"]


def test_files_of_two_encodings_are_read_together_as_the_error_advises(tmp_path):
    (tmp_path / "a.en").write_bytes("Café €\n".encode("utf-8-sig"))
    (tmp_path / "a.de").write_bytes("Grüße €\n".encode("cp1252"))
    spec = f"{tmp_path}/a.en,{tmp_path}/a.de"
    with pytest.raises(UserError, match=r"a\.de, line 1, is not utf-8.*data\.encoding.*cp1252"):
        list(open_source(spec, "train"))
    assert list(open_source(spec, "train", encoding="cp1252")) == [("Café €", "Grüße €")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("latin-1", "\x80é"),
        ("cp437", "░é"),
        ("shift_jis", "〜猫"),
        ("utf-32", "é😀"),
        ("utf-16-le", "é"),
        ("utf_8", "é"),
    ],
)
def test_an_encoding_means_what_it_does_in_python(encoding, text):
    assert list(lines.decode_lines(io.BytesIO(f"{text}\n".encode(encoding)), "", encoding)) == [text]


def test_a_line_typed_at_a_terminal_is_given_before_the_next_is_read():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

        def read1(self, size):
            return self.readline()

    assert next(lines.decode_lines(terminal := Terminal(b"a\nb\n"), "", "utf-8")) == "a"
    assert terminal.read() == b"b\n"


@given(st.lists(st.text("aé😀 ", max_size=9), min_size=1, max_size=6), st.sampled_from(["utf-8-sig", "utf-16"]))
def test_lines_do_not_depend_on_where_chunks_end(texts, encoding):
    content = "".join(f"{text}\r\n" for text in texts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_CHUNK_BYTES", 5)
        assert list(lines.decode_lines(io.BytesIO(content.encode(encoding)), "", "utf-8")) == texts
        with pytest.raises(UserError, match=f"line {len(texts) + 1}, is not utf-8"):
            list(lines.decode_lines(io.BytesIO(codecs.encode(content) + b"f\xfcnf\n"), "", "utf-8"))


def test_the_libraries_are_not_loaded_before_they_are_needed():
    heavy = {"pyarrow", "pycountry", "python_calamine", "webencodings", "xopen"}
    code = f"import sys, attnlab.data.tables; print(sys.modules.keys() & {heavy})"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("folder", ["exp [1]", "a, b", "scan:2", "multi30k:v[2],*?", "~nobody-at-all"])
def test_names_and_patterns_work_under_any_directory(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    for directory, word in ((folder, "right"), ("exp 1", "wrong")):
        (tmp_path / directory).mkdir()
        for number in (2, 10):
            (tmp_path / directory / f"{number}.tsv").write_text(f"{word} {number}.\tx.\n")
            (tmp_path / directory / f"{number}.en").write_text(f"{word} {number}.\n")
            (tmp_path / directory / f"{number}.de").write_text("x.\n")
    pairs = [("right 2.", "x."), ("right 10.", "x.")]
    for spec, count in ((f"{folder}/2.tsv", 1), (f"{folder}/*.tsv", 2), (f"{folder}/*.en,{folder}/*.de", 2)):
        assert list(open_splits(PairConfig(train=spec))["train"]) == pairs[:count]
    assert [str(path) for path in files_behind(f"{folder}/*.tsv")] == [f"{folder}/2.tsv", f"{folder}/10.tsv"]
    assert open_text(f"{folder}/*.en", "train").documents() == [("right 2.\nright 10.\n", False)]
    (tmp_path / "exp 1" / "only.tsv").touch()
    with pytest.raises(UserError) as refusal:
        open_source(f"{folder}/only.tsv", "train")
    assert str(refusal.value) == f"No such file: {folder}/only.tsv"


def test_a_pattern_finds_directories_too(tmp_path):
    runs = [tmp_path / "exp [1]" / f"seed={seed}" / "[best]" for seed in (2, 10)]
    for run in runs:
        run.mkdir(parents=True)
    assert paths_named(f"{tmp_path}/exp [1]/seed=*/[best]") == tuple(runs)
    assert paths_named(str(runs[0])) == (runs[0],)
    assert paths_named("") == paths_named(f"{tmp_path}/{'x' * 300}") == ()
