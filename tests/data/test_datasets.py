import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from fairrec_gym.data.datasets import DATASETS, Download, dataset_files, load_dataset
from fairrec_gym.errors import InputError

FILES = {"ratings.dat": "1::1::5::0\n2::1::3::0\n", "movies.dat": "1::Alien (1979)::Horror\n"}


def archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(f"ml-1m/{name}", text)
    return content.getvalue()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        content = self.server.pages.get(self.path, self.server.content)
        self.send_response(200 if self.path in self.server.pages else self.server.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Points ml-1m at a server on this computer, and the data folder at an empty one."""
    monkeypatch.setenv("FAIRREC_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), Publisher)
    server.pages = {}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(content, sha256=None, status=200, cut=None):
        server.content, server.status, server.cut, server.requests = content, status, cut, 0
        url, sha256 = (
            f"http://127.0.0.1:{server.server_port}/ml-1m.zip",
            sha256 or hashlib.sha256(content).hexdigest(),
        )
        monkeypatch.setitem(
            DATASETS, "ml-1m", replace(DATASETS["ml-1m"], downloads=(Download((url,), sha256),))
        )
        return server

    yield serve
    server.shutdown()
    server.server_close()


def files_under(folder):
    return {path.name: path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_data_set_is_fetched_once_and_shows_its_terms(publish, tmp_path, capsys):
    server = publish(archive(FILES | {"users.dat": "1::F"}))
    assert load_dataset("ml-1m").titles == {"1": "Alien (1979)"}
    printed = capsys.readouterr()
    assert (printed.out, DATASETS["ml-1m"].terms in printed.err) == ("", True)
    assert files_under(tmp_path) == FILES
    load_dataset("ml-1m")
    assert (server.requests, capsys.readouterr().err) == (1, "")


@pytest.mark.parametrize(
    ("served", "cause"),
    [
        ({"content": archive(FILES), "sha256": "0" * 64}, "SHA256"),
        ({"content": archive(FILES), "cut": 100}, "Could not fetch"),
        ({"content": b"", "status": 404}, "404"),
        ({"content": b"<html>Sign in</html>"}, "not a zip"),
        ({"content": archive({"README": ""})}, "holds no ratings.dat"),
    ],
)
def test_a_failed_download_leaves_no_file(served, cause, publish, tmp_path):
    publish(**served)
    with pytest.raises(InputError, match=cause):
        load_dataset("ml-1m")
    assert files_under(tmp_path) == {}


def test_without_a_network_the_message_says_what_to_put_where(publish, tmp_path):
    server = publish(b"")
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError) as caught:
        load_dataset("ml-1m")
    (url,) = DATASETS["ml-1m"].downloads[0].urls
    remedy = f"Unzip {url} and put ratings.dat, movies.dat in {tmp_path / 'ml-1m'}"
    assert remedy in str(caught.value)
    assert "\n" not in str(caught.value)


def on_loopback(name, server, monkeypatch):
    """Gives each download of a data set the same paths on the server, and the same checksum."""
    downloads = [
        replace(one, urls=tuple(f"http://127.0.0.1:{server.server_port}{urlsplit(u).path}" for u in one.urls))
        for one in DATASETS[name].downloads
    ]
    monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], downloads=tuple(downloads)))
    return downloads


FETCHED_BY_FILE = ["kuairec", "jester", "steam", "xwines"]


@pytest.fixture
def originals(real_data):
    files = [real_data(name) / file for name in FETCHED_BY_FILE for file in DATASETS[name].files]
    return {file.name: file.read_bytes() for file in files}


@pytest.mark.parametrize("name", FETCHED_BY_FILE)
def test_each_address_is_tried_until_one_has_the_right_bytes(name, originals, publish, monkeypatch, capsys):
    server = publish(b"<html>Moved</html>")
    downloads = on_loopback(name, server, monkeypatch)
    server.pages = {urlsplit(one.urls[-1]).path: originals[one.file] for one in downloads}
    paths = dataset_files(name)
    assert [path.read_bytes() for path in paths] == [originals[path.name] for path in paths]
    assert server.requests == sum(len(one.urls) for one in downloads)
    assert capsys.readouterr().err.count(DATASETS[name].terms) == 1
    paths[0].unlink()
    server.requests = 0
    assert dataset_files(name)[0].is_file() and server.requests == len(downloads[0].urls)


@pytest.mark.parametrize(
    ("name", "terms"),
    [("steam", "No licence is stated"), ("xwines", "CC0"), ("kuairec", "chongminggao/KuaiRec")],
)
def test_other_bytes_are_not_kept_and_the_terms_come_first(
    name, terms, publish, tmp_path, monkeypatch, capsys
):
    on_loopback(name, publish(b"other bytes"), monkeypatch)
    with pytest.raises(InputError, match="SHA256"):
        load_dataset(name)
    assert terms in capsys.readouterr().err
    assert files_under(tmp_path) == {}


def test_when_every_address_fails_the_message_names_them_and_the_file(publish, tmp_path, monkeypatch):
    first, second = on_loopback("jester", publish(b"", status=404), monkeypatch)[0].urls
    with pytest.raises(InputError) as caught:
        load_dataset("jester")
    assert f"Get {first} or {second} and put jester_dataset_1_1.zip in {tmp_path / 'jester'}" in str(
        caught.value
    )
    assert files_under(tmp_path) == {}


def test_yahoo_is_never_downloaded(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRREC_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"signed agreement.*train\.txt.*FAIRREC_DATA"):
        load_dataset("yahoo-r3")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="ml-100k, ml-1m, coat"):
        load_dataset("ml-10m")
