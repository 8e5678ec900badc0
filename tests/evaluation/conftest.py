import pytest

from dataforge.evaluation.report import folder


@pytest.fixture(autouse=True)
def charts_only_where_asked(request, monkeypatch):
    """They take most of a small evaluation's time. A test that looks at them takes the fixture `charts`."""
    if "charts" not in request.fixturenames:
        monkeypatch.setattr(folder, "charts_of_set", lambda report, data: [])


@pytest.fixture
def charts():
    pass
