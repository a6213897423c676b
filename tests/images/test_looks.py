import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from shardwright.images.measures import looks
from shardwright.options.image import ImageOptions
from shardwright.stages.prepare.batch import Batch, runs
from support.looks import looks_of
from support.pages import stave
from support.validation import recompressed, scene


def of(*images):
    return looks.unpack(pa.chunked_array([looks_of(np.asarray(image)[None]) for image in images]))


def prepared(contents, **options):
    batch = Batch(recipe := ImageOptions(**options))
    for run in runs([iter(contents)], recipe, 2**20):
        batch.add(run)
    return looks.unpack(batch.columns()["looks"])


def saved(pixels, format, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def matches(found):
    """The pairs of positions that match."""
    a, b = np.triu_indices(len(found), 1)
    close = np.isfinite(looks.match(found, a, b))
    return list(zip(a[close].tolist(), b[close].tolist(), strict=True))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 7, 3), (28, 28, 1), (300, 41, 3), (70, 90, 3), (9, 9, 20)])
def test_an_image_looks_the_same_alone_and_in_a_batch(dtype, shape):
    images = np.random.default_rng(0).integers(0, 120, (7, *shape)).astype(dtype)
    assert prepared(list(images)).tobytes() == of(*images).tobytes()


def test_images_of_mixed_sizes_keep_their_order():
    images = [scene(i, side, side) for i, side in enumerate([20, 20, 100, 30, 100, 120, 20] * 6)]
    assert prepared([saved(image, "PNG") for image in images]).tobytes() == of(*images).tobytes()


@pytest.mark.parametrize("pixels", [scene(0), scene(0, 301, 403), stave(0)], ids=["small", "photo", "page"])
def test_one_source_has_the_same_looks_in_any_format_and_under_any_recipe(pixels):
    files = [saved(pixels, "PNG"), saved(pixels, "JPEG", quality=75), saved(pixels, "WEBP", quality=90)]
    recipes = [{}, {"size": 24}, {"size": "40x20", "fit": "pad", "color": "gray"}, {"size": 32, "fit": "stretch"}]
    found = np.concatenate([prepared(files, **recipe) for recipe in [*recipes, {"color": "native"}]])
    assert len(matches(found)) == 15 * 14 // 2


def test_depth_and_alpha_do_not_change_the_looks():
    pixels = scene(0, 80, 100)
    with_alpha = prepared([saved(np.dstack([pixels, np.full((80, 100), 255, np.uint8)]), "PNG")], color="native")
    assert len(matches(np.concatenate([with_alpha, of(pixels, pixels * np.uint16(257), pixels / 255)]))) == 6


@pytest.mark.parametrize("pixels", [scene(1), scene(1, 150, 200), stave(1)], ids=["small", "photo", "page"])
def test_a_mirror_only_changes_signs(pixels):
    found = of(pixels, pixels, pixels[:, ::-1], pixels[::-1], pixels[::-1, ::-1])
    distances = looks.distances(found[[0] * 4], found[1:])
    assert distances.argmin(axis=1).tolist() == [0, 1, 2, 3]
    assert distances.min(axis=1).max() < 0.03


@pytest.mark.parametrize("turned", [False, True])
def test_letterboxed_pages_match_only_their_own_copies(turned):
    pages = [np.rot90(stave(seed), turned) for seed in range(12)]
    assert matches(of(*pages, *map(recompressed, pages))) == [(i, i + 12) for i in range(12)]


def test_flat_images_and_those_that_are_not_finite_match_nothing():
    values = [np.full((side, side, 1), value) for value in (0.0, 0.5, np.nan, np.inf, 1e300) for side in (8, 80)]
    assert of(*values).tobytes() == bytes(64 * 10)
    assert matches(of(*values)) == []


def test_a_large_photo_looks_like_a_small_one():
    found = of(scene(0, 701, 1001), scene(0, 140, 200))
    assert looks.distances(found[:1], found[1:])[0, 0] < 0.05


def test_stripes_have_looks():
    stripes = np.broadcast_to(scene(0, 1, 100), (100, 100, 3))
    assert matches(of(stripes, stripes[:80])) == [(0, 1)]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_view_looks_like_its_copy(turns):
    view = np.rot90(scene(0, 100, 150), turns)
    assert looks.distances(of(view), of(view.copy()))[0, 0] < 0.03
