import os
import pickle

from shardwright.sources import limits
from support import sources as make
from support.sources import write


def test_many_small_classes_make_full_chunks_and_a_small_source(tmp_path):
    content = make.png("1")
    source = make.opened(write(tmp_path, {f"person{i}/1.png": content for i in range(300)}))
    assert [len(chunk) for chunk in make.chunks(source)] == [128, 128, 44]
    assert b"person" not in pickle.dumps(source)


def test_large_photos_come_in_smaller_chunks(tmp_path):
    write(tmp_path, {f"a/{number:03d}.png": b"" for number in range(150)})
    for number in range(10):
        os.truncate(tmp_path / f"a/{number:03d}.png", limits.CHUNK_FILE_BYTES // 4)
    assert [len(chunk) for chunk in make.chunks(make.opened(tmp_path))] == [4, 4, 128, 14]
