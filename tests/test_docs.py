"""The manual's recipe, word list, kind and layout work as they are written."""

import dataclasses
import re
from pathlib import Path

import numpy as np

import dataforge
from dataforge.core.classes import coloured
from dataforge.datasets import layouts
from dataforge.datasets.coding import in_order
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.engine.recipes import read_recipe
from dataforge.kinds.base import Kind, Transform
from dataforge.kinds.diffusion.words import Words
from dataforge.settings import option
from tests.helpers import generate, noise, read, save

ROOT = Path(__file__).parents[1]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_recipe_and_the_word_list():
    Path("study.toml").write_text(examples("generating.md", "toml")[0])
    assert [len(kind.variants()) for kind, _ in read_recipe("study.toml", {}).values()] == [1, 2]
    Path("words.toml").write_text(examples("kinds.md", "toml")[0])
    assert Words.read("words.toml", ["building"]).word("building") == "houses"


def test_the_plugin_is_the_example_package():
    assert examples("plugins.md", "python")[0] == (ROOT / "examples/dataforge-pasta/dataforge_pasta.py").read_text()


def test_a_kind_as_the_first_manual_wrote_it_on_a_new_layout(monkeypatch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Posterize(Kind, Transform):
        name = "posterize"
        bits: int = option(3, "Bits to keep.", low=1, high=8)

        def load(self, context):
            return self

        def apply_one(self, sample):
            dropped = 8 - self.bits
            return sample.replace(image=(sample.image >> dropped) << dropped)

    (layout,) = examples("architecture.md", "python")
    monkeypatch.setitem(LAYOUTS, "loveda", eval(layout, vars(layouts) | {"coloured": coloured, "in_order": in_order}))
    save("in/Val/Urban/images_png/1.png", noise(3, 1))
    save("in/Val/Urban/masks_png/1.png", np.uint8([[0, 1, 7]]))
    generate(Posterize(), "in", bits=2)
    (sample,) = read().values()
    assert np.array_equal(sample.image, noise(3, 1) & 0b11000000)
    assert sample.label.tolist() == [[255, 0, 6]]


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/python.md").read_text()
    assert [name for name in dataforge.__all__ if f"`{name}" not in reference] == ["__version__"]
