"""Which images a line of corrections means, night after night. A source is a dict of keys to contents."""

import pytest

from shardwright.format.corrections import Line
from shardwright.planning.corrections import Image, follow


def nights(*steps):
    """Each step is a source and its lines, as a dict of keys to classes. It gives the last one's outcome."""
    earlier, former = [], {}
    for source, classes in steps:
        images = {key: Image(key, content.encode(), class_name="own") for key, content in source.items()}
        lines = [Line("relabel", key, label) for key, label in classes.items()]
        named = {line: images[line.text] for line in lines if line.text in images}
        followed = follow(lines, named, {}, earlier, images, former)
        earlier, former = followed.bindings, {}
        for image in images.values():
            former.setdefault(image.content, set()).add(image.key)
    labels = {image.key: line.label for line, found in followed.images.items() for image in found}
    return labels, [lost.key for lost in followed.lost]


FIX = {"a/1": "x"}


@pytest.mark.parametrize(
    ("sources", "corrected"),
    [
        pytest.param([{"a/1": "A"}, {"b/7": "A"}, {"c/8": "A"}], ["c/8"], id="moved twice"),
        pytest.param([{"a/1": "A"}, {"a/1": "B"}], ["a/1"], id="edited"),
        pytest.param([{"a/1": "A"}, {"a/1.jpg": "B"}], ["a/1.jpg"], id="converted"),
        pytest.param([{"a/1": "A"}, {}, {}, {"b/7": "A"}], ["b/7"], id="away, and back under another key"),
        pytest.param([{"a/1": "A"}, {"a/1": "A", "b/7": "A"}, {"b/7": "A"}], ["b/7"], id="copied, then deleted"),
        pytest.param([{"a/1": "A"}, {"a/1": "B", "a/2": "A"}], ["a/2"], id="moved, and a new image in its place"),
        pytest.param([{"a/1": "A", "a/2": "B"}, *[{"a/1": "B"}] * 2], [], id="deleted, and the next moved up"),
        pytest.param([{"a/1": "A", "b/1": "A"}, {"b/1": "A"}], [], id="one of two copies, deleted"),
        pytest.param([{"a/1": "A", "b/1": "A"}, {"r/a/1": "A", "r/b/1": "A"}], ["r/a/1"], id="one of two, both moved"),
    ],
)
def test_a_line_follows_its_image(sources, corrected):
    assert nights(*((source, FIX) for source in sources)) == (dict.fromkeys(corrected, "x"), [])


def test_copies_that_cannot_be_told_apart_are_reported_and_not_guessed():
    assert nights(({"a/1": "A", "b/1": "A"}, FIX), ({"c/1": "A"}, FIX)) == ({}, ["c/1"])


def test_lines_that_are_rewritten_for_shifted_numbers_mean_the_new_keys():
    before = {"1": "A", "2": "B", "3": "C", "4": "D"}, {"2": "x", "3": "x"}
    after = {"2": "A", "3": "B", "4": "C", "5": "D"}, {"3": "x", "4": "x"}
    assert nights(before, after) == ({"3": "x", "4": "x"}, [])


def test_a_later_decision_under_the_new_key_wins():
    moved = {"1": "B", "2": "A"}
    assert nights(({"0": "B", "1": "A"}, {"1": "x"}), (moved, {"1": "x", "2": "y"})) == ({"2": "y"}, [])


def test_a_line_that_is_taken_out_is_lost_unless_the_source_now_agrees():
    assert nights(({"a/1": "A"}, FIX), ({"b/1": "A"}, {})) == ({}, ["b/1"])
    assert nights(({"a/1": "A"}, {"a/1": "own"}), ({"a/1": "A"}, {})) == ({}, [])
