from pathlib import Path

import pytest
from PIL import Image

from shotfit.common.errors import ShotfitError, ShotfitWarning
from shotfit.datasets.sources import find_images, read_dataset

SHARED = Path(__file__).parents[3] / "shared" / "data"

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("empty_folder")]


def draw(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1)).save(path, "PNG")


def link(name, target):
    Path(name).symlink_to(target, target_is_directory=True)


def labelled(source, split="train"):
    data = read_dataset(source, split)
    labels = [data.classes[target].label for target in data.targets]
    return list(zip(posix(data.images), labels, strict=True))


def posix(paths):
    return [Path(path).as_posix() for path in paths]


def test_junk_and_notes_are_skipped_and_nested_images_kept():
    draw("d/dog/2.JPG", "d/dog/1", "d/cat/old/3.dat", "d/cat/._3.jpg", "d/__MACOSX/cat/4.jpg")
    for name in ["d/.DS_Store", "d/cat/Thumbs.db", "d/dog/notes.txt", "d/README"]:
        Path(name).write_text("BMW and Python")
    expected = [("d/cat/old/3.dat", "cat"), ("d/dog/1", "dog"), ("d/dog/2.JPG", "dog")]
    assert labelled("d") == expected
    assert posix(find_images(["d"])) == [path for path, _ in expected]


@pytest.mark.parametrize(
    "name",
    [
        "#recycle",
        "@Recycle",
        "$RECYCLE.BIN",
        "RECYCLER",
        "#snapshot",
        "@Recently-Snapshot",
        "~snapshot",
        "@__thumb",
        "lost+found",
        "Network Trash Folder",
    ],
)
def test_recycle_bins_and_snapshots_are_skipped_but_rubbish_can_be_a_class(name):
    draw("d/recycled/1.png", "d/trash/2.png", f"d/{name}/3.png", f"d/trash/{name}/4.png")
    assert labelled("d") == [("d/recycled/1.png", "recycled"), ("d/trash/2.png", "trash")]
    assert len(find_images("d")) == 2


@pytest.mark.parametrize("read", [labelled, find_images])
def test_what_is_passed_over_is_counted_by_kind(read):
    draw("d/cat/1.png")
    for name in ["a.MOV", "b.mov", "c.psd"]:
        Path("d/cat", name).write_text("something")
    with pytest.warns(ShotfitWarning, match=r": 2 \.mov, 1 \.psd\.$") as warned:
        assert len(read("d")) == len(warned) == 1
    Path("d/cat/1.png").unlink()
    with pytest.raises(ShotfitError, match=r"no images.*2 \.mov"):
        read("d")


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unlabelled", "to sort", "not-labeled"])
def test_a_folder_of_unlabelled_images_is_no_class_unless_it_is_one_of_two(name):
    draw("d/cat/1.png", f"d/{name}/2.png")
    with pytest.warns(ShotfitWarning, match=f"'{name}' .* is taken as a class"):
        assert len(labelled("d")) == 2
    draw("d/dog/3.png")
    with pytest.warns(ShotfitWarning, match=f"Skipped '{name}'"):
        assert [label for _, label in labelled("d")] == ["cat", "dog"]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("training_set", "test_set"),
        ("TrainData", "test images"),
        ("train", "testset"),
        ("train2017", "test2017"),
        ("Birds-Training", "Birds-Testing"),
        ("d/train", "d/test"),
    ],
)
def test_splits_with_longer_names_or_wrapped_twice(train, test):
    draw(*(f"d/{split}/{label}/1.png" for split in (train, test) for label in ("cat", "dog")))
    for split, folder in [("train", train), ("test", test)]:
        assert labelled("d", split) == [(f"d/{folder}/{c}/1.png", c) for c in ("cat", "dog")]


def test_classes_may_have_the_name_of_a_split_within_theirs():
    draw("d/freight_train/a/1.png", "d/test_tube/2.png", "d/bullet train/3.png")
    assert [label for _, label in labelled("d")] == ["bullet train", "freight_train", "test_tube"]


def test_two_sets_of_splits_are_not_guessed_between():
    draw(*(f"d/{kind}_{split}/cat/1.png" for kind in "ab" for split in ("train", "test")))
    with pytest.raises(ShotfitError, match="several sets of splits"):
        labelled("d")


def test_a_damaged_photo_is_kept_to_be_reported():
    Path("empty.jpg").touch()
    assert find_images(["."]) == ["empty.jpg"]


def test_labels_are_composed_and_sorted():
    draw("d/剪纸/1.png", "d/cafe\u0301/1.png", "d/caff/1.png")
    labels = [found.label for found in read_dataset("d", "train").classes]
    assert labels == ["caff", "caf\u00e9", "剪纸"]


def test_training_and_test_folders_may_spell_a_class_differently():
    draw("d/train/sea_otter/1.png", "d/train/caf\u00e9/2.png", "d/train/wren/3.png")
    draw("d/test/Sea Otter/4.png", "d/test/CAFE\u0301/5.png")
    test = read_dataset("d", "test").relabelled(read_dataset("d", "train").classes)
    assert [test.classes[target].label for target in test.targets] == ["caf\u00e9", "sea_otter"]


def test_empty_classes_and_loose_images_are_named():
    draw("d/cat/1.png", "d/stray.png")
    Path("d/dog").mkdir()
    with pytest.warns(ShotfitWarning) as warned:
        assert [found.label for found in read_dataset("d", "train").classes] == ["cat"]
    assert [str(warning.message).split()[1] for warning in warned] == ["'stray.png'", "'dog'"]


def test_links_are_followed_but_never_back_up():
    draw("d/cat/1.png", "d/dog/2.png", "elsewhere/3.png")
    link("d/cat/up", "..")
    link("d/cat/itself", "itself")
    link("d/dog/more", "../../elsewhere")
    link("elsewhere/back", "../d")
    expected = [("d/cat/1.png", "cat"), ("d/dog/2.png", "dog"), ("d/dog/more/3.png", "dog")]
    assert labelled("d") == expected
    assert posix(find_images(["d", "elsewhere"])) == [path for path, _ in expected]


def test_splits():
    draw("d/Train/cat/1.png", "d/test/cat/2.png", "d/cartoon/cat/3.png")
    assert labelled("d") == [("d/Train/cat/1.png", "cat")]
    assert labelled("d", "test") == [("d/test/cat/2.png", "cat")]
    with pytest.raises(ShotfitError, match="no 'val' split"):
        labelled("d", "val")


def test_a_train_can_be_a_class():
    draw("d/bus/1.png", "d/train/steam/2.png")
    with pytest.raises(ShotfitError, match="could be a split, or a class"):
        labelled("d")
    draw("d/train/3.png")
    assert [label for _, label in labelled("d")] == ["bus", "train", "train"]


def test_the_last_label_wins_and_an_emptied_class_goes():
    draw("d/cat/1.png", "d/dgo/2.png", "e/CAT/3.png")
    Path("fixes.csv").write_text("image,label\nd/cat/../dgo/2.png,dog\n")
    assert [label for _, label in labelled(["d", "e", "fixes.csv"])] == ["cat", "dog", "cat"]
    assert len(read_dataset(["d", "fixes.csv"], "train").classes) == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gone", "Cannot read gone"),
        ("", "is empty"),
        ("empty", "no images"),
        ("flat", "none in a class folder"),
        ("flat/1.png", "one image"),
    ],
)
def test_data_that_cannot_be_used(source, message):
    draw("flat/1.png")
    Path("empty").mkdir()
    with pytest.raises(ShotfitError, match=message):
        read_dataset(source, "train")


def test_files_come_as_given_and_once():
    draw("d/a.png", "d/b.png")
    assert find_images(["./d/b.png", "d", Path("d")]) == ["./d/b.png", str(Path("d/a.png"))]


@pytest.mark.parametrize(("source", "message"), [("gone", "Cannot read"), (".", "no images")])
def test_nothing_to_predict(source, message):
    with pytest.raises(ShotfitError, match=message):
        find_images([source])


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real images in ../shared/data")
def test_real_folders_and_split_files_agree():
    from_folder, from_file = (labelled(SHARED / name) for name in ["eurosat", "eurosat/split.json"])
    assert len(from_folder) == 160
    assert set(from_folder) == set(from_file)
    assert len(labelled(SHARED / "pacs", "test")) == 105


def test_a_folder_is_a_class_whatever_its_name_holds():
    draw("d/cats; big/1.png", "d/cats/2.png")
    assert read_dataset("d", "train", multi_label=None).keywords is None
    assert {label for _, label in labelled("d")} == {"cats; big", "cats"}
    draw("d/cats_; big/3.png")
    with pytest.warns(ShotfitWarning, match="A fit keeps such classes apart"):
        assert len({label for _, label in labelled("d")}) == 3
