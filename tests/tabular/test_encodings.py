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
    [
        ("ascii", "cat dog"),
        ("utf-8", "é"),
        ("utf-8-sig", "é"),
        ("utf-16", "貓"),
        ("gbk", "窗花 剪纸 喜字 蝴蝶 牡丹"),
        ("cp1252", "forêt rivière église château café bâtiment façade port plage musée"),
        ("cp1252", "città caffè fiume università"),
        ("cp1252", "Gebäude Straße Brücke"),
    ],
)
def test_a_clear_case_is_read_in_silence(tmp_path, codec, names):
    assert warnings_of(tmp_path, codec, names) == (True, [])


@pytest.mark.parametrize(
    ("reader", "remedy"),
    [
        ("", "encoding='big5hkscs'"),
        ("is_command", "--encoding big5hkscs"),
        ("is_app", "another “Encoding”, such as “Chinese, traditional”"),
    ],
)
def test_a_doubt_is_told_once_with_a_name_and_the_remedy(tmp_path, monkeypatch, reader, remedy):
    if reader:
        monkeypatch.setattr(Wording, reader, True)
    _, (message,) = warnings_of(tmp_path, "cp950", "窗花 剪紙 蝴蝶")
    misread = "窗花".encode("cp950").decode("gb18030")
    assert f"Read as gb18030 (Chinese, simplified), it has '{misread}'" in message
    assert f"{remedy}, which gives '窗花'" in message
