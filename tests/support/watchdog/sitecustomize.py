"""Loaded into every Python process of a watched run: records, and blocks, any look-up or address beyond loopback."""

import os
import socket
import sys

LOCAL = {"127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost"}


def watch(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and arguments[0].family != socket.AF_UNIX:
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    with open(os.environ["WATCHDOG_LOG"], "a") as log:  # noqa: PTH123
        print("local" if host in LOCAL else f"FOREIGN {event} {host!r} by {sys.argv[0]}", file=log)
    if host not in LOCAL:
        raise OSError(f"{host} is blocked")


sys.addaudithook(watch)
