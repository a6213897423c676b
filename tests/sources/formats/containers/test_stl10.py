from support import sources as make
from support.sources import placed, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)


def test_stl_10_has_an_unlabelled_split(tmp_path):
    files = make.stl10("b/test", STL[:1], [10]) | make.stl10("b/unlabeled", STL[1:2])
    write(tmp_path, {"stl10_binary.tar.gz": make.tarred(files, make.gz)})
    assert list(placed(tmp_path / "stl10_binary.tar.gz").values()) == [("test", "9"), ("unlabeled", None)]
