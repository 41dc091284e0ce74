"""Resets the database of ROWFERRY_URL to the fixtures before each test."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pymysql
import pytest
from pymysql.cursors import Cursor

FIXTURES = Path(__file__).parent.parent / "data" / "fixtures"


@pytest.fixture
def database() -> Iterator[Cursor]:
    subprocess.run(["rowferry", "seed", FIXTURES, "--quiet"], check=True)
    url = urlsplit(os.environ["ROWFERRY_URL"])
    with pymysql.connect(
        host=url.hostname,
        port=url.port or 3306,
        user=unquote(url.username or "root"),
        password=unquote(url.password or ""),
        database=url.path.lstrip("/"),
        autocommit=True,
    ) as connection:
        yield connection.cursor()
