"""report.html."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

from support.builds import build, class_folders
from support.validation import judge


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_a_page_that_needs_no_network(tmp_path, output):
    name, file = '<script>alert("x")&amp;{{7*7}}', '" onerror="x"><iframe>.png'
    source = class_folders(tmp_path / "source", {name: 10, "b": 1})
    shutil.copy(source / "b/000.png", source / name / file)
    (source / name / "<video>.png").write_bytes(b"<embed>")
    page = Page(Path(build(source, output).report).read_text())
    assert not page.tags & {"script", "iframe", "video", "embed"}
    assert f"{name}/{file}" in page.text
    assert f"{name}/<video>.png" in page.text
    assert not [key for key, _ in page.attributes if key.startswith("on")]
    assert all(value.startswith(("data:", "#")) for key, value in page.attributes if key in ("src", "href"))


def test_the_report_stays_small_with_many_classes(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (20_000, 4, 4, 1), np.uint8)
    found, _ = judge(tmp_path, images, np.arange(20_000) // 2)
    assert len(found.files["report.html"]) < 400_000
    assert len(found.files["statistics.pbtxt"]) < 200_000
    assert len(json.loads(found.files["statistics.json"])["classes"]["means"]["brightness"]) == 10_000
