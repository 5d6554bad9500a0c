import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnlab.data.lines import LONGEST_LINE, decode_lines
from attnlab.data.sources import open_source, open_splits
from attnlab.data.texts import open_text
from configs.data import PairConfig
from configs.errors import UserError
from tests.toys import write_pairs

PAIRS = [("Hi, Tom.", "Hallo, Tom."), ('"Look," she said.', "„Schau“; sagte sie."), ("5 m²", "5 m²")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def as_jsonl(make):
    return "\n".join(json.dumps(make(*pair)) for pair in PAIRS)


def read(folder, name, content, columns="", encoding="utf-8"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(open_source(str(folder / name), "train", columns, encoding))


def test_only_lf_ends_a_line():
    lines = decode_lines(io.BytesIO("a\u2028b\nc\rd\ne\x85f\n".encode()), "input", "utf-8")
    assert list(lines) == ["a\u2028b", "c\rd", "e\x85f"]


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.txt", TSV, ""),
        ("a.tsv", "\ufeff" + TSV.replace("\n", "\r\n").rstrip(), ""),
        ("A.TSV.GZ", gzip.compress(TSV.encode(), mtime=0), ""),
        ("a, b.tsv", "\n" + TSV.replace("\n", "\n \t\n"), ""),
        ("a.tsv", "My corpus\n\nEnglish\tGerman\n" + TSV, ""),
        ("a.tsv", "".join(f"{t}\t{s}\tcredit\n" for s, t in PAIRS), "1,0"),
        ("a.tsv", as_csv(PAIRS, delimiter="\t"), ""),
        ("a.tsv", as_csv(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL), ""),
        ("a.csv", as_csv(PAIRS), ""),
        ("a.csv", as_csv([("en", "de"), *PAIRS], delimiter=";"), ""),
        ("a.csv", "sep=;\n" + as_csv([("en", "de"), *PAIRS], delimiter=";"), "0,1"),
        ("a.csv", as_csv([("Exported", "today"), (" Right ", "LEFT"), *(p[::-1] for p in PAIRS)]), "left,right"),
        ("a.csv", as_csv([("id", "Target", "note", "Source"), *((7, t, "", s) for s, t in PAIRS)]), ""),
        ("a.csv", as_csv([("", "en", "de"), *((n, *pair) for n, pair in enumerate(PAIRS))]), ""),
        ("a.jsonl", as_jsonl(lambda s, t: {"target": t, "source": s}), ""),
        ("a.jsonl", as_jsonl(lambda s, t: {"id": 1, "translation": {"DE": t, "EN": s}}), "en,de"),
        ("a.jsonl", as_jsonl(lambda s, t: {"x": s, "y": t} if "Tom" in s else {"y": t, "x": s}), "0,1"),
        ("a.jsonl", as_jsonl(lambda s, t: [t, s]), "1,0"),
    ],
)
def test_a_table_gives_the_same_pairs_however_it_was_saved(tmp_path, name, content, columns):
    assert read(tmp_path, name, content, columns) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.tsv", (TSV[:22] + "Grüße\tx\n").encode("cp1252"), "", r"a\.tsv, line 2, is not utf-8.*data\.encoding"),
        ("a.tsv", TSV.replace("\n", "\r"), "", "CR alone"),
        ("a.tsv", TSV + "a tab\tinside\ta sentence\n", "", "line 4, has 3 fields"),
        ("a.tsv", TSV + "no tab\n", "", "line 4, has 1 fields"),
        ("a.tsv", TSV, "0,2", "no columns 2"),
        ("a.tsv", TSV, "en,de", "no header with de and en"),
        ("a.tsv", TSV, "0", "the source and target"),
        ("a.tsv", "1\ta\tb\n2\tc\td\n", "", "no header, and its columns, from 0, start '1', 'a', 'b'"),
        ("a.tsv", "en\tde\tfr\na\tb\tc\n", "", r"data\.columns.*'en', 'de', 'fr'"),
        ("a.txt", "Prose, with commas.\nMore, of it.\n", "", "no tab separates"),
        ("a.csv", "a, b;c\nd;e, f\n", "", "could be separated by"),
        ("a.csv", 'en,de\na,b\n"open,c\nd,e\n', "", "line 3, is not valid CSV"),
        ("a.jsonl", '{"a": "x", "b": "y"}\n{"a": "x"}', "", "line 2, has no field 'b'"),
        ("a.jsonl", '{"a": "x", "b": ["y"]}', "", "list in 'b'"),
        ("a.jsonl", '{"a": "x", "b": "\\ud83d"}', "", "surrogate"),
        ("a.jsonl", "{'a': 1}", "", "line 1, is not JSON"),
        ("a.jsonl", "[" * 100_000, "", "line 1, is nested more deeply than the limit of 100"),
        ("a.tsv", "Hi.\tHallo.\nGo.\tGeh.".encode("utf-16-le"), "", r"line 1, is full of NUL.*data\.encoding"),
        ("a.tsv.gz", gzip.compress(TSV.encode(), mtime=0)[:-9], "", "Cannot read"),
        ("a.tsv", "x" * (LONGEST_LINE + 1), "", "line 1, is longer than the limit"),
        ("a.en", TSV, "", "SOURCE,TARGET"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, name, content, columns, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content, columns)


@pytest.mark.parametrize("columns", ["", "0,1", "en,de"])
def test_a_validation_table_is_read_by_the_names_trained_on(tmp_path, columns):
    (tmp_path / "train.tsv").write_text("en\tde\n" + TSV, encoding="utf-8")
    (tmp_path / "valid.csv").write_bytes(as_csv([("DE", "note", "EN"), *((t, "x", s) for s, t in PAIRS)]).encode())
    data = PairConfig(train=f"{tmp_path}/train.tsv", valid=f"{tmp_path}/valid.csv", columns=columns)
    assert [list(source) for source in open_splits(data).values()] == [PAIRS, PAIRS]


def test_the_encoding_setting_reads_other_encodings(tmp_path):
    assert read(tmp_path, "a.tsv", TSV.encode("utf-16"), encoding="utf-16") == PAIRS
    with pytest.raises(UserError, match="not a text encoding"):
        read(tmp_path, "a.tsv", TSV, encoding="klingon")


def test_unequal_files_are_refused_with_both_names_and_counts(tmp_path):
    (tmp_path / "a.en").write_text("1\n2\n3\n4\n5\n")
    (tmp_path / "a.de").write_text("1\n2\n3\n4\n")
    with pytest.raises(UserError, match=r"a\.en has 5 lines and .*a\.de has 4"):
        list(open_source(f"{tmp_path}/a.en,{tmp_path}/a.de", "train"))


def test_aligned_files_may_have_commas_in_their_paths_and_blank_lines_at_one_end(tmp_path):
    spec = write_pairs(tmp_path / "one, two", PAIRS)
    with (tmp_path / "one, two.de").open("a") as file:
        file.write("\n\n")
    assert list(open_source(spec, "train", column_names="1,0")) == PAIRS


def test_a_missing_file_or_set_is_named(tmp_path):
    (tmp_path / "a.en").touch()
    with pytest.raises(UserError, match=r"No such file: .*a\.de$"):
        open_source(f"{tmp_path}/a.en,{tmp_path}/a.de", "train")
    with pytest.raises(UserError, match="Did you mean multi30k"):
        open_source("multi30", "train")


def test_brackets_inside_a_string_are_no_nesting(tmp_path):
    text = '[{"' * 200
    assert read(tmp_path, "a.jsonl", json.dumps([text, "b"])) == [(text, "b")]


def test_shards_give_the_pairs_of_the_whole_in_numerical_order(tmp_path):
    for number, pair in zip((1, 2, 10), PAIRS, strict=True):
        write_pairs(tmp_path / f"part{number}", [pair])
        rows = [("en", "de"), pair] if number < 10 else [("DE", "EN"), pair[::-1]]
        (tmp_path / f"part{number}.csv").write_bytes(as_csv(rows).encode())
    for spec in (f"{tmp_path}/part*.en,{tmp_path}/part*.de", f"{tmp_path}/*.csv"):
        assert list(open_source(spec, "train")) == PAIRS
    assert read(tmp_path, "part[1].tsv", TSV) == PAIRS
    (tmp_path / "part2.de").rename(tmp_path / "part3.de")
    with pytest.raises(UserError, match=r"part2\.en would be aligned with .*part3\.de"):
        open_source(f"{tmp_path}/part*.en,{tmp_path}/part*.de", "train")
    with pytest.raises(UserError, match=r"sources are 3 files.*targets 2"):
        open_source(f"{tmp_path}/part*.en,{tmp_path}/part1*.de", "train")


@given(
    st.binary() | st.text('ab"\n\r\0 {}[]:,1text'), st.sampled_from(["a.txt", "a.jsonl"]), st.text("0text", max_size=4)
)
def test_any_file_gives_documents_or_a_clear_error(tmp_path_factory, content, name, column):
    path = tmp_path_factory.mktemp("any") / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    try:
        assert all(document.text.strip() for document in open_text(str(path), "train", column).documents())
    except UserError as error:
        assert name in str(error)


sentences = st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, pairs, separator):
    content = as_csv([("source", "target"), *pairs], delimiter=separator, quoting=csv.QUOTE_ALL)
    assert read(tmp_path_factory.mktemp("csv"), "a.csv", content) == pairs


@given(
    st.binary() | st.text('ab\t,;"\n\r {}[]:1'),
    st.sampled_from(["a.tsv", "a.csv", "a.jsonl"]),
    st.text("01ab,", max_size=3),
)
def test_any_file_gives_pairs_of_text_or_a_clear_error(tmp_path_factory, content, name, columns):
    try:
        pairs = read(tmp_path_factory.mktemp("any"), name, content, columns)
    except UserError as error:
        assert name in str(error) or "data.columns" in str(error)
    else:
        assert all(isinstance(side, str) for pair in pairs for side in pair)
