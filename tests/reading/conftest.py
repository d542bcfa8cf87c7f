import pytest

import quantboost as qb


@pytest.fixture
def write(tmp_path):
    def write(text, name="a [1].csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def read(write):
    def read(content, name="a [1].csv", **options):
        return qb.read_table(write(content, name), **options)

    return read
