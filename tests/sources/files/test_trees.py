import os

from shardwright.sources import limits
from support import sources as make
from support.sources import left_out, placed, write


def test_content_and_not_the_name_makes_a_image(tmp_path):
    junk = ["a/.DS_Store", "a/._1.png", "a/Thumbs.db", ".ipynb_checkpoints/1.png", "README", "a/1.json", "b/BM.txt"]
    write(tmp_path, ["a/bare", "a/wrong.dat", "b/wrong.txt"])
    write(tmp_path, {"b/page.jpg": "<html>", **dict.fromkeys(junk, "BMW and more text than a header has")})
    os.mkfifo(tmp_path / "a/pipe.png")
    assert set(placed(tmp_path)) == {"a/bare", "a/wrong.dat", "b/wrong.txt", "b/page.jpg"}
    assert {key: fate for key, (fate, _) in left_out(tmp_path).items()} == dict.fromkeys(
        [*junk, "a/pipe.png"], "skipped"
    )


def test_links_are_followed_once(tmp_path):
    source = write(tmp_path, ["in/real/1.png", "away/2.png", "away/deep/3.png", "4.png"]) / "in"
    links = {
        "in/alias": "real",
        "in/far": "../away",
        "in/far2": "../away/deep",
        "in/real/up": "..",
        "in/real/top": "../..",
        "away/back": "../in",
        "in/real/4.png": "../../4.png",
        "in/real/gone.png": "nothing",
        "in/real/self.png": "self.png",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    assert set(placed(source)) == {"real/1.png", "real/4.png", "far/2.png", "far/deep/3.png"}
    assert left_out(source) == {
        "alias": ("skipped", "linked twice: the same folder as real/"),
        "far2": ("skipped", "linked twice: the same folder as far/deep/"),
        **dict.fromkeys(["real/up", "real/top", "far/back"], ("skipped", "link to a folder above itself")),
        "real/gone.png": ("rejected", "broken link: to nothing"),
        "real/self.png": ("rejected", "broken link: to self.png"),
    }


def test_a_name_that_is_not_utf8_is_a_reject(tmp_path):
    write(tmp_path, {"a.tar": make.tarred({"a/\udce9.png": make.png("1"), "b/2.png": make.png("2")})})
    assert left_out(tmp_path / "a.tar") == {"a.tar:a/\\udce9.png": ("rejected", "name is not UTF-8")}


def test_a_file_over_the_limit_is_not_read(tmp_path):
    write(tmp_path, ["a/1.png", "b/2.png"])
    os.truncate(tmp_path / "b/2.png", limits.MAX_IMAGE_BYTES + 1)
    assert left_out(tmp_path)["b/2.png"][1].startswith("over the size limit")
