import re
import warnings

import pytest

from shotfit.common.errors import Wording
from shotfit.tabular.text import encoding_of, read_lines


def warnings_of(tmp_path, codec, names):
    rows = (f"IMG_{at:04}.jpg;{name}\r\n" for at, name in enumerate(names.split() * 20))
    (path := tmp_path / "labels.csv").write_bytes(f"image;label\r\n{''.join(rows)}".encode(codec))
    with warnings.catch_warnings(record=True, action="default") as caught:
        encoding_of(path, None)
        is_right = "".join(read_lines(path, None)).encode(codec, "replace") == path.read_bytes()
        list(read_lines(path, codec))
    return is_right, [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("codec", "names"),
    [("ascii", "cat dog"), ("utf-8", "é"), ("utf-8-sig", "é"), ("utf-16", "貓")],
)
def test_unicode_is_read_in_silence(tmp_path, codec, names):
    assert warnings_of(tmp_path, codec, names) == (True, [])


@pytest.mark.parametrize(
    ("codec", "names"),
    [
        ("gbk", "窗花 剪纸 喜字 蝴蝶 牡丹"),
        ("cp1252", "forêt rivière église château café bâtiment façade port plage musée"),
        ("cp1252", "città caffè fiume università"),
        ("cp1252", "Gebäude Straße Brücke"),
    ],
)
def test_a_few_names_in_a_code_page_are_read_rightly(tmp_path, codec, names):
    is_right, (message,) = warnings_of(tmp_path, codec, names)
    assert is_right
    assert any(f"'{name}'" in message for name in names.split())


@pytest.mark.parametrize(
    ("codec", "name"), [("cp950", "貓"), ("cp1250", "kočka"), ("cp1254", "ağaç"), ("cp1257", "šuo")]
)
def test_no_code_page_is_guessed_in_silence(tmp_path, codec, name):
    _, (message,) = warnings_of(tmp_path, codec, name)
    taken = re.search(r"Read as (\w+)", message)[1]
    assert f"it has '{name.encode(codec).decode(taken)}'." in message


@pytest.mark.parametrize(
    ("reader", "remedy"),
    [("", "with encoding=."), ("is_command", "with --encoding."), ("is_app", "“Encoding”.")],
)
def test_the_remedy_is_in_the_readers_terms(tmp_path, monkeypatch, reader, remedy):
    if reader:
        monkeypatch.setattr(Wording, reader, True)
    assert warnings_of(tmp_path, "cp950", "窗花 剪紙 蝴蝶")[1][0].endswith(remedy)


def test_the_encoding_given_for_another_table_does_not_garble_a_marked_one(tmp_path):
    (path := tmp_path / "corrections.csv").write_text("château", "utf-8-sig")
    assert list(read_lines(path, "cp1252")) == ["château"]
