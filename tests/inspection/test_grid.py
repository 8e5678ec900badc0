"""`preview --kind`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dataforge.inspection.grid import combine
from tests.helpers import generate, photo, read, run, save


def test_every_combination_is_captioned_by_what_varies():
    combinations = combine("voronoi", {"n": ["4", "16"], "alpha": ["0.5"], "p": ["0.5", "1"]})
    assert [one.caption for one in combinations] == [f"n = {n}, p = {p}" for n in (4, 16) for p in (0.5, 1)]
    assert (combinations[1].kind.n, combinations[1].kind.p, combinations[1].kind.alpha) == (4, 1, 0.5)


def test_the_sheet_shows_the_shards_own_pixels_beside_the_original_and_writes_no_shards():
    save("in/a.png", photo(400, 20))
    assert run("preview", "in", "--kind", "shuffle", "--n", 3, "--n", 9, "--output", "sheet.png").status == 0
    assert not list(Path().rglob("*.tar"))
    sheet = np.array(Image.open("sheet.png"))
    generate("shuffle", "in", n=9)
    assert np.array_equal(sheet[30:50, 8:408], photo(400, 20))
    assert np.array_equal(sheet[30:50, 824:1224], read()["a.png"].image)


def test_one_image_and_a_kind_with_several_variants():
    save("a.png", photo(400, 20))
    assert run("preview", "a.png", "--kind", "corrupt", "--corruption", "low-pass").status == 0
    assert Image.open("preview.png").size == (8 + 7 * 408, 58)


@pytest.mark.parametrize(
    ("options", "message"),
    [("--kind eed --n 4", "--n is an option of --kind voronoi"), ("--kind corrupt --count 9", "a sheet holds 200")],
)
def test_a_wrong_call_is_named(options, message):
    ran = run("preview", *options.split())
    assert (ran.status, message in ran.err) == (2, True), ran.err
