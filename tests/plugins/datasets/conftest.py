import pickle

import pytest

from fexframe.components.factory import create


@pytest.fixture
def list_records(tmp_path):
    """Write files (names, or text by name) and return the records of `path`, by id."""

    def list_records(files, path="", **options):
        contents = files if isinstance(files, dict) else dict.fromkeys(files.split(), "")
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        options = {
            key: tmp_path / value if key in ("landmarks", "labels") else value
            for key, value in options.items()
        }
        records = create("dataset", "scans", path=tmp_path / path, **options).records()
        return {record.id: record for record in pickle.loads(pickle.dumps(records))}

    return list_records
