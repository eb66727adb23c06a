import os

from fexframe.io.contents import cache_by_content_hash


def test_content_cache_reloads_only_changed_content(tmp_path):
    path, loads = tmp_path / "model", []
    load_cached = cache_by_content_hash(lambda path: loads.append(path.read_text()) or loads[-1])
    path.write_text("one")
    assert (load_cached(path), load_cached(path)) == ("one", "one")
    old_stat = path.stat()
    path.write_text("two")
    os.utime(path, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    assert (load_cached(path), load_cached(path)) == ("two", "two")
    assert loads == ["one", "two"]
