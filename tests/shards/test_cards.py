import shutil
from pathlib import Path

from tests.helpers import FIXTURES, generate, labelled_folder, visible, write


def test_a_card_names_its_classes_as_text_and_its_call_makes_the_set_again():
    job = labelled_folder(2) | {"classes": str(write("my classes.txt", "<b>sea</b>\n``` land\x1b\nsky").absolute())}
    generate("shuffle", **job, n=3, crop="8x8", ignore="sky")
    card = Path("out/README.md").read_text()
    assert "\n\n    0 <b>sea</b>\n    1 ``` land\\x1b\n\n" in card
    assert str(Path.cwd()) not in card
    (call,) = (line for line in card.splitlines() if "dataforge.generate(" in line)
    places = {"INPUT": job["input"], "FOLDER": "again", "LABELS": job["labels"], "CLASSES": job["classes"]}
    eval(call.strip().removeprefix("dataforge."), {"generate": generate} | places)
    assert visible("again") == visible()


def test_an_unedited_card_is_known_without_its_ledger_and_so_is_the_first_releases():
    job = labelled_folder(2)
    shutil.copytree(FIXTURES / "shards-v1", "out")
    for seed in (1, 2):
        generate(**job, seed=seed, overwrite=True)
        assert f"seed={seed}" in Path("out/README.md").read_text()
        Path("out/.dataforge/files.json").unlink()
