import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dataforge import UsageError
from dataforge.datasets.class_file import LARGEST_YAML, parse_class_file


def parsed(text, name="classes.txt"):
    return [tuple(line) for line in parse_class_file(text, name).lines]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "soil\ncafé light\ncar\n"),
        ("a.txt", "soil \r\n\r\ncafé light\t\r\ncar"),
        ("a.txt", "soil\rcafé light\rcar"),
        ("a.txt", '# mine\nsoil,,\n"café light",,\n,,\ncar,,'),
        ("a.txt", "0 soil\n1: café light\n2,car"),
        ("a.txt", "1=café light\n2 = car\n0=soil"),
        ("a.txt", "0. soil\n1. café light\n2. car"),
        ("a.csv", "café light,1\ncar,2\nsoil,0"),
        ("a.csv", "Pixel Value, Class\n0, soil\n1, café light\n2, car"),
        ("a.csv", "My classes;;\n\nname;note;class_id\ncar;a, b;2\nsoil;;0\ncafé light;x;1"),
        ("a.json", '["soil", "café light", "car"]'),
        ("a.json", '{"id2label": {"2": "car", "0": "soil", "1": "café light"}}'),
        ("a.json", '{"car": 2, "soil": 0, "café light": 1}'),
        ("a.yaml", "names:\n  0: soil\n  1: café light\n  2: car"),
    ],
)
def test_names_as_people_and_tools_save_them(name, text):
    assert parsed(text, name) == [("soil", 0, None), ("café light", 1, None), ("car", 2, None)]


@pytest.mark.parametrize(
    "text",
    [
        "road 2 1 2 3\nsky 4 5 255",
        "1 2 3\troad 2\n4,5,255,sky",
        "road 2 #010203\nsky #0405FF",
        "#010203 road 2\n#0405ff sky",
        "road 2: (1, 2, 3)\nsky = [4, 5, 255]",
        "# label:color_rgb:parts:actions\nroad 2:1,2,3::\nsky:4,5,255:a,b:c",
        "1 sky 4 5 255\n0 road 2 1 2 3",
        "name, r, g, b, class_11\nroad 2,1,2,3,1\nsky,4,5,255,0",
        'id,label,color\n1,sky,"4,5,255"\n0,road 2,#010203',
    ],
)
def test_colours_as_people_and_tools_save_them(text):
    assert parsed(text) == [("road 2", 0, (1, 2, 3)), ("sky", 1, (4, 5, 255))]


def test_numbers_in_names_stay_in_them():
    assert [line[0] for line in parsed("class 0 1 2 3\nclass 1 4 5 6")] == ["class 0", "class 1"]
    assert [line[0] for line in parsed("road\n2 wheeler\n0\n1.5 inch")] == ["road", "2 wheeler", "0", "1.5 inch"]
    assert [line[0] for line in parsed("names: [no, 007, null]", "a.yaml")] == ["no", "007", "null"]
    assert [line[:2] for line in parsed("__ignore__\n_background_\nbus")][:2] == [("_background_", 0), ("bus", 1)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "a\na", "'a' 2 times"),
        ("a.txt", "1 a\n1 b", "number 1 2 times"),
        ("a.txt", "a,b,c", "one line"),
        ("a.txt", "Class name\na", "'Class name'"),
        ("a.txt", '[\n"a"\n]', "starts with"),
        ("a.txt", "a 1 2 3\nb", "line 'b'"),
        ("a.txt", "a 1 2 300", "beyond 255"),
        ("a.txt", "My set\n0 a\n1 b", "line 'My set'"),
        ("a.txt", "", "no class"),
        ("a.csv", "id,name\n0,a\nx,b", "'x,b'"),
        ("a.csv", "a,0,5\nb,1,7", "columns"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", '{"a": {"b": 1}}', "neither"),
        ("a.yaml", "names: [a", "not valid YAML"),
        ("a.yaml", "a: &a [x, x]\nnames: [*a, *a]", "neither"),
        ("a.yaml", "#" * (LARGEST_YAML + 1), "limit"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_in_doubt_is_refused_with_its_line(name, text, message):
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        parsed(text, name)


NAMES = st.from_regex(r"[a-zé]{3,6}( [a-z]{1,4})?x", fullmatch=True).filter(lambda name: name not in ("index", "hex"))


@given(
    st.dictionaries(st.integers(0, 65535), NAMES, min_size=2, max_size=6), st.sampled_from([" ", ",", ";", "\t", "="])
)
def test_any_table_reads_the_same_in_every_spelling(table, separator):
    table = {number: name for name, number in {name: number for number, name in table.items()}.items()}
    expected = [(name, number, None) for number, name in sorted(table.items())]
    assert parsed("\n".join(f"{number}{separator}{name}" for number, name in table.items())) == expected
    assert parsed("\r\n".join(f"{name}{separator}{number}" for number, name in table.items())) == expected
    assert parsed(json.dumps(table), "a.json") == parsed(yaml.dump({"names": table}), "a.yaml") == expected


@given(st.text('ab 01,;:#"\n\t[]{}-=.', max_size=60), st.sampled_from(["a.txt", "a.json", "a.yaml"]))
def test_any_text_gives_distinct_classes_or_a_message(text, name):
    try:
        lines = parse_class_file(text, name).lines
    except UsageError as error:
        assert name in str(error)
    else:
        assert len({line.name for line in lines}) == len({line.number for line in lines}) == len(lines) > 0
