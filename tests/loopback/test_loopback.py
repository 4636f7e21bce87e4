"""No test reaches beyond loopback, or sees data that it did not ask for.

Without the guard, each refused call here would meet a mock or a TypeError, so none can leave the machine.
"""

import socket
import subprocess
import sys
from unittest.mock import Mock

import pytest

from fairrec_gym.data.datasets import Download, data_folder

ELSEWHERE = ["data.invalid", "localhost.invalid", "192.0.2.1", "2001:db8::1"]


def refused(host):
    # By its message, since a worker of xdist has the guard under two names.
    return pytest.raises(BaseException, match=f"A test may not reach '{host}'")


@pytest.mark.parametrize("host", ELSEWHERE)
def test_no_other_host_is_looked_up(host):
    for function in (socket.getaddrinfo, socket.gethostbyname, socket.gethostbyname_ex, socket.gethostbyaddr):
        with refused(host):
            function(host, no_such_keyword=True)
    with refused(host):
        socket.getnameinfo((host, 80), no_such_keyword=True)


@pytest.mark.parametrize("host", ELSEWHERE)
def test_no_socket_reaches_another_host(host):
    for method in (socket.socket.connect, socket.socket.connect_ex, socket.socket.sendto):
        with refused(host):
            method(Mock(family=socket.AF_INET), (host, 80))


def test_a_download_is_an_error_that_the_package_does_not_catch(tmp_path, monkeypatch):
    resolver = Mock(side_effect=OSError)
    monkeypatch.setattr("_socket.getaddrinfo", resolver)
    with refused("data.invalid") as caught:
        Download(("http://data.invalid/log",), "0" * 64, "log").fetch(tmp_path, ["log"])
    assert not isinstance(caught.value, Exception)
    resolver.assert_not_called()


def test_a_subprocess_is_guarded_too(tmp_path):
    code = "import socket; socket.getaddrinfo('data.invalid', no_such_keyword=True)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "A test may not reach 'data.invalid'" in done.stderr


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_open(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with socket.create_connection((host, port)) as client:
            assert client.getpeername() == ("127.0.0.1", port)


def test_the_data_folder_is_empty_unless_a_test_asks_for_real_data():
    assert [path for path in data_folder().rglob("*") if path.is_file()] == []
