"""--relabel and the exclusions stay with their images, and a build that would lose one is blocked."""

import csv
import io
import json

import pytest
from PIL import Image

from shardwright import Dataset
from support.builds import build, class_folders, index, noise, records, version_folder
from support.history import add, move, run, run_json
from support.nights import errors, typed
from support.validation import only

pytestmark = pytest.mark.slow  # `make test-nights` runs them


@pytest.fixture
def corrected(tmp_path):
    """From its first build on, cat/001.png is a dog, and cat/003.png is left out."""
    source, output = class_folders(tmp_path / "all/in", {"cat": 6, "dog": 6}), tmp_path / "out"
    (tmp_path / "fixes.csv").write_text("key,class\ncat/001.png,dog\n")
    (tmp_path / "exclude.txt").write_text("cat/003.png\n")
    options = {"relabel": tmp_path / "fixes.csv", "exclude_from": tmp_path / "exclude.txt", "encoding": "raw"}
    build(source, output, **options)
    return source, output, options


def assert_corrected(output):
    """By the pixels, whatever the keys."""
    labels = {record["data"]: record["label"] for record in records(output)}
    cats = [labels.get(noise(f"cat/{number:03d}.png").tobytes()) for number in range(6)]
    assert cats == [0, 1, 0, None, 0, 0]


@pytest.mark.parametrize("forgotten", ["relabel", "exclude_from"])
def test_a_build_that_omits_one_is_blocked_and_told_how_to_keep_it(corrected, forgotten):
    source, output, options = corrected
    add(source, "dog/new.png")
    result = build(source, output, **{name: value for name, value in options.items() if name != forgotten})
    assert errors(result) == ["corrections"]
    assert typed(only(result, "corrections").fix)["status"] == "published"
    assert_corrected(output)
    assert run_json("rebuild", output, "--unset", forgotten, "--workers", 1)["status"] == "published"


def test_unsetting_one_correction_does_not_excuse_the_loss_of_another(corrected):
    _, output, options = corrected
    options["exclude_from"].write_text("")
    (error,) = [a for a in typed(f"shardwright rebuild {output} --unset relabel")["anomalies"] if a["causes"]]
    assert error["message"].startswith("Images that --exclude-from")


def test_a_class_map_is_neither_replaced_unasked_nor_undone_by_a_rename(tmp_path):
    source, output = class_folders(tmp_path / "in", {"cat": 3, "dog": 3}), tmp_path / "out"
    build(source, output, class_map="cat=feline")
    typed(only(build(source, output, class_map="dog=canine"), "corrections").fix)
    (source / "cat").rename(source / "Felis")
    (error,) = [a for a in typed(f"shardwright rebuild {output}")["anomalies"] if a["severity"] == "error"]
    assert typed(error["fix"])["anomalies"] == []
    assert Dataset.open(output).classes == ["canine", "feline"]


def test_they_follow_a_move_of_the_root(corrected):
    source, output, options = corrected
    options["layout"] = "*/class"
    result = build(source.parent, output, **options)
    assert (result.status, result.anomalies) == ("published", [])
    assert_corrected(output)
    again = build(source.parent, output, **options)
    assert (again.status, again.decoded) == ("unchanged", 0)


def test_those_of_a_version_that_stored_no_bindings_follow_too(corrected):
    source, output, options = corrected
    manifest = json.loads((path := version_folder(output) / "manifest.json").read_text())
    path.write_text(json.dumps({key: value for key, value in manifest.items() if not key.startswith("corrections")}))
    assert errors(build(source, output, **options | {"exclude_from": None})) == ["corrections"]
    assert build(source.parent, output, **options, layout="*/class").status == "published"
    assert_corrected(output)


def test_they_follow_shifted_numbers_and_spare_the_images_that_take_their_keys(corrected):
    source, output, options = corrected
    for number in reversed(range(6)):
        move(source, f"cat/{number:03d}.png", f"cat/{number + 1:03d}.png")
    assert build(source, output, **options).status == "published"
    assert_corrected(output)
    assert build(source, output, **options).status == "unchanged"
    add(source, "dog/new.png")
    options["relabel"].write_text("key,class\ncat/002.png,dog\n")
    assert build(source, output, **options).status == "published"
    assert_corrected(output)


def test_a_conversion_of_the_source_asks_for_a_look_at_the_lines(corrected):
    source, output, options = corrected
    for path in list(source.rglob("*.png")):
        Image.open(path).save(path.with_suffix(".bmp"))
        path.unlink()
    result = build(source, output, **options)
    assert errors(result) == ["corrections"]
    assert typed(only(result, "corrections").fix)["status"] == "published"
    assert_corrected(output)


def test_an_edit_keeps_its_correction_but_two_files_that_may_have_changed_places_block(corrected):
    source, output, options = corrected

    def save_anew(key, look):
        Image.fromarray(noise(look)).save(source / key, compress_level=0)

    save_anew("cat/001.png", "cat/001.png")
    assert build(source, output, **options).status == "published"
    assert_corrected(output)
    save_anew("cat/003.png", "cat/004.png")
    save_anew("cat/004.png", "cat/003.png")
    assert errors(build(source, output, **options)) == ["corrections"]


def test_an_excluded_folder_blocks_when_the_root_moves_but_not_when_it_is_emptied(tmp_path):
    source, output = class_folders(tmp_path / "all/in", {"cat": 8, "dog": 8, "unsorted": 3}), tmp_path / "out"
    build(source, output, exclude="unsorted")
    assert errors(build(source.parent, output, exclude="unsorted", layout="*/class")) == ["corrections"]
    (source / "unsorted").rename(source / "emu")
    assert build(source, output, exclude="unsorted").status == "published"


def test_taking_a_line_out_is_a_decision_and_an_emptied_file_is_not(tmp_path):
    source, output = class_folders(tmp_path / "in", {"cat": 6, "dog": 6}), tmp_path / "out"
    (listed := tmp_path / "exclude.txt").write_text("cat/000.png\ncat/001.png\ncat/002.png\n")
    build(source, output, exclude_from=listed)
    listed.write_text("")
    assert errors(build(source, output, exclude_from=listed)) == ["corrections"]
    listed.write_text("cat/000.png\ncat/001.png\n")
    assert build(source, output, exclude_from=listed).status == "published"
    assert index(output)["cat/002.png"]["fate"] == "written"


def test_every_line_that_matches_nothing_is_listed_even_when_nothing_changes(corrected):
    source, output, options = corrected
    options |= {"drop": "quality", "exclude": ["*.gif", "cat/003.*"]}
    build(source, output, **options)
    misspelt = [f"cta/{number}.png" for number in range(20)]
    options["exclude_from"].write_text("\n".join(["cat/003.png", *misspelt]))
    result = build(source, output, **options)
    assert result.status == "unchanged"
    assert [anomaly.count for anomaly in result.anomalies if anomaly.kind == "layout"] == [1, 20]
    listed = csv.DictReader(io.StringIO(run("findings", output, "--run", "latest", "--kind", "layout")))
    assert {row["key"] for row in listed} == {"", "*.gif", *misspelt}
