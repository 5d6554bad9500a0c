import functools
import gzip
import hashlib
import http.server
import io
import json
import tarfile
import threading
import time
import zipfile

import pytest

from attnlab.data import downloads
from attnlab.data.addresses import Download
from attnlab.data.scan import scan_pairs
from attnlab.data.sources import open_source, open_splits
from configs.data import PairConfig
from configs.errors import UserError


@pytest.mark.parametrize("split", ["simple", "length"])
def test_generated_scan_equals_the_published_pairs(corpora, split):
    published = []
    for part in ("train", "test"):
        text = gzip.decompress((corpora / f"scan/tasks_{part}_{split}.txt.gz").read_bytes()).decode()
        published += [tuple(line.removeprefix("IN: ").split(" OUT: ")) for line in text.splitlines()]
    assert len(published) == 20_910
    assert sorted(scan_pairs()) == sorted(published)


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ("multi30k:train", 29_000),
        ("multi30k:valid", 1014),
        ("multi30k_tok", 1000),
        ("multi30k_en_fr", 1000),
        ("tatoeba_zh_en", 24_818),
        ("tatoeba_de_en", 17_565),
        ("wmt_10k", 10_000),
        ("news_commentary_20k", 20_000),
        ("newstest2013", 3000),
        ("newstest2014", 3003),
    ],
)
def test_known_sets_have_their_published_sizes(corpora, spec, count):
    assert len(list(open_source(spec, "test"))) == count


def test_real_oddities_misalign_nothing(corpora):
    news = ",".join(str(corpora / f"wmt/newstest2008-2012.{side}.gz") for side in ("en", "de"))
    assert len(list(open_source(news, "train"))) == 13_071
    assert len(list(open_source(str(corpora / "tatoeba-zh-en/cmn.simplified.txt.gz"), "train"))) == 29_155
    as_file = list(open_source(str(corpora / "tatoeba-zh-en/cmn.txt.gz"), "train", "1,0"))
    assert as_file == list(open_source("tatoeba_zh_en", "train"))
    assert sum(pair.target.startswith('"') for pair in as_file) == 70


def test_columns_reverse_a_known_set():
    assert next(iter(open_source("scan", "train", "target,source"))) == ("I_WALK", "walk")


@pytest.mark.parametrize(
    ("header", "columns", "first"),
    [("source\ttarget", "1,0", "I_WALK"), ("target\tsource", "1,0", "walk"), ("a\tb", "1,0", "walk")],
)
def test_a_known_set_follows_the_names_trained_on_and_not_another_files_order(tmp_path, header, columns, first):
    (tmp_path / "a.jsonl").write_text(json.dumps(dict.fromkeys(header.split(), "text")))
    splits = open_splits(PairConfig(train=str(tmp_path / "a.jsonl"), valid="scan", columns=columns))
    assert next(iter(splits["valid"])).source == first


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that stands in for the download host, on loopback."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("ATTNLAB_DATA", raising=False)
        yield tmp_path
        server.shutdown()


def test_a_set_is_downloaded_once_and_only_with_the_right_hash(served, monkeypatch):
    with zipfile.ZipFile(served / "set.zip", "w") as archive:
        archive.writestr("cmn-eng/cmn.txt", "Hi.\t嗨。\tcredit\n")
    name = "tatoeba-zh-en/cmn.txt.gz"
    download = downloads.DOWNLOADS[name]._replace(address="set.zip")
    monkeypatch.setitem(downloads.DOWNLOADS, name, download)
    with pytest.raises(UserError, match=r"Cannot download.*ATTNLAB_DATA"):
        open_source("tatoeba_zh_en", "train")

    digest = hashlib.sha256((served / "set.zip").read_bytes()).hexdigest()
    monkeypatch.setitem(downloads.DOWNLOADS, name, download._replace(sha256=digest))
    for _ in range(2):
        assert list(open_source("tatoeba_zh_en", "train")) == [("嗨。", "Hi.")]
        (served / "set.zip").unlink(missing_ok=True)


@pytest.fixture
def wmt14(served, monkeypatch, tmp_path):
    monkeypatch.setenv("ATTNLAB_CACHE", str(tmp_path / "cache"))
    parts = {name: each for name, each in downloads.DOWNLOADS.items() if name.startswith("wmt14/")}
    for number, address in enumerate(dict.fromkeys(each.address for each in parts.values())):
        own = {name: each for name, each in parts.items() if each.address == address}
        with tarfile.open(served / f"{number}.tgz", "w:gz") as archive:
            for member in (*(each.member for each in own.values()), "training/another.fr"):
                entry, text = tarfile.TarInfo(member), f"{number}\r{member[-2:]}\n".encode()
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text))
        digest = hashlib.sha256((served / f"{number}.tgz").read_bytes()).hexdigest()
        for name, each in own.items():
            monkeypatch.setitem(downloads.DOWNLOADS, name, Download(f"{number}.tgz", digest, each.member))
    return [(f"{n}\ren", f"{n}\rde") for n in range(3)]


def test_wmt14_is_three_archives_whose_sentences_may_hold_carriage_returns(wmt14):
    for _ in range(2):
        assert list(open_source("wmt14_en_de", "train")) == wmt14


def test_an_extraction_that_is_interrupted_is_done_again(wmt14, monkeypatch):
    def interrupted(source, destination):
        destination.write(source.read(1))
        raise KeyboardInterrupt

    downloads._download("wmt14/training/europarl-v7.de-en.en")  # So that it is not the download that is interrupted.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(downloads.shutil, "copyfileobj", interrupted)
        open_source("wmt14_en_de", "train")
    assert list(open_source("wmt14_en_de", "train")) == wmt14


def test_a_second_reader_waits_for_an_extraction_under_way(wmt14, monkeypatch):
    name = "wmt14/training/europarl-v7.de-en.en"
    downloads._download(name)
    half_written = threading.Event()

    def slowly(source, destination):
        destination.write(source.read(1))
        destination.flush()
        half_written.set()
        time.sleep(0.1)
        destination.write(source.read())

    monkeypatch.setattr(downloads.shutil, "copyfileobj", slowly)
    first = threading.Thread(target=downloads.locate, args=[name])
    first.start()
    assert half_written.wait(10)
    assert downloads.locate(name).read_bytes() == b"0\ren\n"
    first.join()


def test_a_download_that_is_cut_short_is_never_used(served, monkeypatch):
    whole, name = b"some text\n" * 1000, "tinyshakespeare/input.txt.gz"
    (served / "text").write_bytes(whole)
    monkeypatch.setitem(downloads.DOWNLOADS, name, Download("text", hashlib.sha256(whole).hexdigest()))
    with monkeypatch.context() as patch, pytest.raises(UserError, match="Cannot download"):
        patch.setattr(http.server.SimpleHTTPRequestHandler, "copyfile", lambda _, file, out: out.write(file.read(500)))
        downloads.locate(name)
    assert downloads.locate(name).read_bytes() == whole


def test_pinned_hashes_are_those_of_the_corpora(corpora):
    # Files that are compressed upstream were compressed again here, so only the plain ones can be compared.
    plain = {name: each for name, each in downloads.DOWNLOADS.items() if not each.address.endswith(("gz", ".zip"))}
    assert len(plain) == 23
    for name, download in plain.items():
        assert hashlib.sha256(gzip.decompress((corpora / name).read_bytes())).hexdigest() == download.sha256
