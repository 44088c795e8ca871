"""A temporary PostgreSQL server on the loopback interface."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


def find_binary_directory():
    on_path = [shutil.which("initdb")] if shutil.which("initdb") else []
    candidates = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *on_path]
    if not candidates:
        pytest.skip("PostgreSQL is not installed")
    return Path(candidates[-1]).resolve().parent


@contextmanager
def connect_to_new_server():
    psycopg, binary_directory = pytest.importorskip("psycopg"), find_binary_directory()
    user = "nobody" if os.geteuid() == 0 else None  # The server cannot run as root.
    password = secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:

        def run(program, *arguments):
            command = [binary_directory / program, "-D", "cluster", *arguments]
            environment = os.environ | {"LD_PRELOAD": ""}  # The server hangs with ASan preloaded.
            subprocess.run(
                command,
                cwd=directory,
                env=environment,
                user=user,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        Path(directory, "password").write_text(password)
        if user:
            shutil.chown(directory, user)
            shutil.chown(Path(directory, "password"), user)
        run("initdb", "-Utest", "-Amd5", "--pwfile=password", "-EUTF8", "--no-locale", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -F -k '' -c jit=off -c timezone=Asia/Kathmandu"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", settings)
        try:
            address = f"host=127.0.0.1 port={port} user=test password={password} dbname=postgres"
            with psycopg.connect(address, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
