import pytest


@pytest.fixture
def saved(tmp_path):
    def save(data, name="design.bin"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return save
