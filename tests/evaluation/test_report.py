import json
import re
import shutil
from pathlib import Path

import pytest

from dataforge import UsageError
from dataforge.evaluation import measuring
from tests.evaluation.helpers import NINETEEN, THREE, evaluate, read_csv, result, three_class_set
from tests.helpers import generate, labelled_folder, run
from tests.support import factories


def test_runs_of_one_name_are_averaged_in_every_format():
    three_class_set(4)
    report = evaluate(model=[factories.colours(3, seed) for seed in range(3)], name=["ours", "base", "ours"])
    first, base, third = (one["miou"] for one in report["results"])
    mean, deviation = (first + third) / 2, abs(first - third) / 2**0.5
    group = report["groups"][0]
    assert (group["name"], group["models"]) == ("ours", ["Conv2d", "Conv2d 3"])
    assert [group["scores"]["miou"][part] for part in ("mean", "deviation")] == pytest.approx([mean, deviation])
    assert report["differences"][0]["scores"]["miou"]["difference"] == pytest.approx(base - mean)
    ours, other = read_csv("report/tables/summary.csv")
    assert (ours["runs"], ours["mIoU"], ours["mIoU sd"], other["mIoU sd"]) == (
        "2",
        f"{mean:.4f}",
        f"{deviation:.4f}",
        "",
    )
    assert f"ours & out & 2 & ${mean:.2f} \\pm {deviation:.2f}$" in Path("report/tables/summary.tex").read_text()


def test_reports_are_joined_without_scoring_and_protocols_are_told_apart(monkeypatch):
    three_class_set(size=(80, 64))
    shutil.copytree("out", "copy")
    together = evaluate(model=[THREE, factories.colours(3, 1)], fgsm=True)
    evaluate(model=THREE, output="a")
    evaluate("copy", THREE, "b", fgsm=True)
    evaluate(model=factories.colours(3, 1), output="c", fgsm=True)
    assert result(output="d", window="64x64")["settings"]["window"] == "64x64"
    page = Path("report/report.html").read_bytes()

    monkeypatch.setattr(measuring.Measurer, "count", None)
    assert evaluate((), (), join=["a", "b/report.json", "c"], overwrite=False) == together
    assert Path("report/report.html").read_bytes() == page
    groups = evaluate((), (), join=["a", "d"], name="net")["groups"]
    assert [group["name"] for group in groups] == ["net (whole)", "net (window 64x64, stride 48x48)"]
    assert not Path("report/tables/fgsm.csv").exists()
    Path("a/details.npz").write_bytes(Path("a/details.npz").read_bytes()[:-100])
    for report, message in (("a", "is damaged"), ("out", "no finished report")):
        with pytest.raises(UsageError, match=message):
            evaluate((), (), join=report)


def test_a_report_is_replaced_only_by_one_that_has_its_scores(monkeypatch):
    three_class_set()
    result(overwrite=False)
    result(overwrite=False, fgsm=True)
    both = evaluate(model=factories.colours(3, 1), overwrite=False, join="report")
    assert [one["fgsm"] is None for one in both["results"]] == [False, True]
    result(fgsm=True)
    first = Path("report/report.json").read_bytes()
    monkeypatch.setattr(measuring.Measurer, "count", None)  # refusals come before any scoring
    for options in ({}, {"model": NINETEEN, "fgsm": True}, {"fgsm": True, "resize": 64}):
        with pytest.raises(UsageError, match="`overwrite"):
            result(overwrite=False, **options)
    Path("report/tables/fgsm.tex").write_text("my edit")
    with pytest.raises(UsageError, match=r"fgsm\.tex has changed"):
        result(overwrite=False, fgsm=True)
    assert Path("report/report.json").read_bytes() == first
    shutil.rmtree("report")
    Path("report").mkdir()
    released = {"results": [{"model": THREE, "data": "out", "miou": 1, "confusion": [], "fgsm": {}}]}
    for text, message in ((json.dumps(released), "the fgsm scores"), ('{"mine": 1}', "not known to be from dataforge")):
        Path("report/report.json").write_text(text)
        with pytest.raises(UsageError, match=message):
            result(overwrite=False)
    with pytest.raises(UsageError, match="write to"):
        result(output="/proc/self")


def test_the_page_needs_nothing_else_and_names_stay_text(charts):
    source, name = labelled_folder(2), "=<script>$a_$ & {{7*7}}"
    Path("classes.txt").write_text(f"{name}\nb\nc")
    for kind, output, options in (("original", name, {}), ("eed", "shape", {"steps": 2}), ("shuffle", "texture", {})):
        generate(kind, **source, classes="classes.txt", output=output, **options)
    cues = "--shape", "shape", "--texture", "texture", "--shape-norm", 1, "--texture-norm", 1
    scores = *cues, "--corruptions", "--corruption", "noise", "--fgsm"
    label = r"[_$\input{x}^$ 100% a--b 模型"
    ran = run("eval", "--model", THREE, "--name", label, "--data", name, *scores, "--output", "report")
    page = Path("report/report.html").read_text()
    assert (ran.status, name in ran.out, "robustness" in ran.out) == (0, True, True)
    assert "<script" not in page
    assert "=&lt;script&gt;$a_$ &amp; {{7*7}}" in page
    assert {source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
    assert (page.count("image/svg+xml"), page.count('alt="errors"')) == (3, 4)
    assert {path.name: path.read_bytes()[:4] for path in Path("report/charts").iterdir()} == {
        f"{chart}.pdf": b"%PDF" for chart in ("shape-bias", "geirhos", "fgsm")
    }
    assert read_csv("report/tables/summary.csv")[0]["data"] == read_csv("report/images.csv")[0]["data"] == f"'{name}"
    assert f"'{name}" in read_csv("report/tables/classes.csv")[0]
    assert (
        r"{[}\_\$\textbackslash{}input\{x\}\textasciicircum{}\$ 100\% a{-}-b 模型 & "
        r"=\textless{}script\textgreater{}\$a\_\$ \& \{\{7*7\}\} & $"
    ) in Path("report/tables/summary.tex").read_text()


def test_a_model_that_predicts_one_class_is_not_passed_off_as_robust():
    three_class_set()
    assert not evaluate(model=THREE)["notes"]
    (note,) = evaluate(model="tests.support.factories:always_the_first")["notes"]
    assert "predicts only" in note
