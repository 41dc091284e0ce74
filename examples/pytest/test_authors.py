import pytest


@pytest.mark.parametrize("name", ["Third author", "Another third author"])
def test_each_test_starts_from_the_fixtures(database, name):
    database.execute("INSERT INTO authors (id, name) VALUES (3, %s)", [name])
    database.execute("SELECT name FROM authors ORDER BY id")
    assert database.fetchall() == (("First author",), ("Second author",), (name,))
