"""Importing this makes it an error to look up, or connect to, anything but loopback.

conftest.py imports it, and puts its folder on PYTHONPATH, so every Python that a test starts imports it too.
It wraps `socket`, since an audit hook hears of a `connect` only after the name has been looked up.
"""

import functools
import ipaddress
import socket


class BeyondLoopback(BaseException):
    """Not an Exception, so that no handler of failed downloads or failed jobs hides it."""


def check(host):
    if host in (None, "", "localhost"):
        return
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        address = None
    if not (address and (address.is_loopback or address.is_unspecified)):
        raise BeyondLoopback(f"A test may not reach {host!r}. Use loopback, or the fixture `real_data`.")


def guard_look_up(function):
    @functools.wraps(function)
    def guarded(host, *arguments, **keywords):
        check(host[0] if isinstance(host, tuple) else host)
        return function(host, *arguments, **keywords)

    return guarded


def guard_method(method):
    @functools.wraps(method)
    def guarded(self, *arguments):
        # Each of these methods takes its address last.
        if self.family in (socket.AF_INET, socket.AF_INET6) and isinstance(arguments[-1], tuple):
            check(arguments[-1][0])
        return method(self, *arguments)

    return guarded


for name in ("getaddrinfo", "getnameinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
    setattr(socket, name, guard_look_up(getattr(socket, name)))
for name in ("bind", "connect", "connect_ex", "sendto", "sendmsg"):
    if hasattr(socket.socket, name):  # Windows has no sendmsg.
        setattr(socket.socket, name, guard_method(getattr(socket.socket, name)))
