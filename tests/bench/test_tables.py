import re
import shutil
import string
import subprocess
from dataclasses import replace

import pytest

from shotfit.adapt.registry import ADAPTATIONS
from shotfit.bench.analyses import scores
from shotfit.bench.planning.catalogue import GROUPS
from shotfit.bench.records import Record, short_names
from shotfit.bench.reporting import latex, published
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import studies
from shotfit.bench.reporting.tables import Table
from shotfit.methods.registry import METHODS

RUN = Record(
    protocol="base-to-novel",
    data="eurosat",
    method="coop",
    shots=16,
    seed=1,
    base=0.9,
    novel=0.5,
    backbone="openai/clip-vit-base-patch16",
    recipe="paper",
    official=True,
)


def score_tables(study):
    return scores.accuracy(Results(study, folder=None))


def cells(*records):
    """Each table's rows, by the first word of its title."""
    (study,) = studies(records)
    return {table.title.split()[0].strip(","): table.rows for table in score_tables(study)}


def test_the_harmonic_mean_is_taken_after_averaging():
    run = replace(RUN, recipe="fast")
    tables = cells(replace(run, base=1.0, novel=0.2), replace(run, seed=2, base=0.2, novel=1.0))
    assert tables == {"eurosat": [["coop", "60.0 ± 56.6", "60.0 ± 56.6", "60.0"]]}


def test_an_average_that_lacks_a_seed_or_a_dataset_is_marked():
    run = replace(RUN, recipe="fast")
    whole = [replace(run, data=data, seed=seed) for data in ("eurosat", "dtd") for seed in (1, 2)]
    lacking_seed = [replace(each, method="maple") for each in whole[1:]]
    lacking_data = [
        replace(each, method="ivlp", status=("ok", "failed")[each.data == "dtd"]) for each in whole
    ]
    tables = cells(*whole, *lacking_seed, *lacking_data)
    assert [row[1] for row in tables["Mean"]] == ["90.0 ± 0.0", "90.0†", "90.0 ± 0.0†"]
    assert [row[1] for row in tables["dtd"]] == ["90.0 ± 0.0", "90.0 ± 0.0", "failed"]


def test_the_mean_of_a_transfer_leaves_out_the_source():
    run = replace(RUN, protocol="cross-dataset", source="imagenet")
    shares = {"imagenet": 0.7} | dict.fromkeys(GROUPS["ten"], 0.6)
    (row,) = cells(*(replace(run, data=data, accuracy=a) for data, a in shares.items()))["Accuracy"]
    assert (row[1], row[-1]) == ("70.0 [71.51, -1.5]", "60.0 [63.88, -3.9]")


def test_a_published_mean_needs_all_its_datasets():
    runs = [replace(RUN, data=data) for data in GROUPS["eleven"]]
    assert cells(*runs)["Mean"][0][1] == "90.0 [82.69, +7.3]"
    assert cells(*runs)["eurosat"][0][2] == "50.0 [54.74, -4.7]"
    assert cells(*runs[1:])["Mean"][0][1] == "90.0"


@pytest.mark.parametrize(
    "change",
    [
        {"backbone": "google/siglip-base-patch16-224"},
        {"recipe": "fast"},
        {"official": False},
        {"shots": 8},
        {"limit": 100},
        {"split": "val"},
        {"settings": {"epochs": "1"}},
    ],
    ids=str,
)
def test_any_departure_hides_the_published_figure(change):
    assert cells(replace(RUN, **change))["eurosat"][0][1] == "90.0"


def test_other_backbones_and_recipes_get_their_own_tables():
    assert len(studies([RUN, replace(RUN, recipe="fast"), replace(RUN, backbone="other")])) == 3


def test_names_stay_text():
    table = Table("50% of a_b", ["Method", "a|b"], [["<i>x</i> & $y$", "1.0 ± 2.0†"]])
    assert r"| a\|b" in table.markdown()
    assert r"\<i>x\</i> \& \$y\$" in table.markdown()
    assert r"$<$i$>$x$<$/i$>$ \& \$y\$ & 1.0 $\pm$ 2.0$^\dagger$ \\" in latex.document([table])
    assert r"\caption{50\% of a\_b. $\pm$ is the standard" in latex.document([table])


@pytest.mark.parametrize(
    ("text", "typeset"),
    [
        (r"\input{x} #1 ~^", r"\textbackslash{}input\{x\} \#1 \textasciitilde{}\textasciicircum{}"),
        ("[a]\n\n*b", "{[}a{]} {*}b"),
        ("a--b ''c", "a-{}-b '{}'c"),
        ("-1.5 (-2.0 to +1e-5)", "$-$1.5 ($-$2.0 to +1e-5)"),
        ("cafe\u0301", "café"),
        ("剪", r"\ifdefined\Umathcode 剪\else{[}U+526A{]}\fi{}"),
        ("\x1b\udc80", "{[}U+001B{]}{[}U+DC80{]}"),
    ],
    ids=ascii,
)
def test_latex_prints_what_was_typed(text, typeset):
    assert latex.escaped(text) == typeset


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_latex_compiles_whatever_the_names(tmp_path):
    names = [*string.punctuation, r"\input{x}", "剪纸", *map(chr, range(0xA0, 0x180))]
    awkward = Table("50% of a_b", ["Method", "#"], [[name, "-1.0 ± 2.0†"] for name in names])
    (study,) = studies([RUN, replace(RUN, method="maple", seed=2)])
    body = latex.document([awkward.with_best(max), *score_tables(study)])
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{opening}\n{body}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert (tmp_path / "paper.pdf").is_file()


def test_latex_has_booktabs_rules_and_the_best_whole_average_in_bold():
    figures = {"coop": (0.9, 0.5), "maple": (0.9001, 0.7), "cvte": (0.095, 0.6)}
    runs = [
        replace(RUN, method=method, base=base, novel=novel, seed=seed, recipe="fast")
        for method, (base, novel) in figures.items()
        for seed in (1, 2)
    ]
    (study,) = studies([*runs, replace(runs[0], method="ivlp", base=1, novel=1)])
    lines = latex.document(list(score_tables(study))).splitlines()
    assert lines[lines.index(r"\toprule") + 1 : lines.index(r"\bottomrule")] == [
        r"Method & Base & Novel & HM \\",
        r"\midrule",
        r"coop & \textbf{90.0} $\pm$ 0.0 & 50.0 $\pm$ 0.0 & 64.3 \\",
        r"maple & \textbf{90.0} $\pm$ 0.0 & \textbf{70.0} $\pm$ 0.0 & \textbf{78.8} \\",
        r"cvte & 9.5 $\pm$ 0.0 & 60.0 $\pm$ 0.0 & 16.4 \\",
        r"ivlp & 100.0$^\dagger$ & 100.0$^\dagger$ & 100.0$^\dagger$ \\",
    ]


def test_few_shot_tables_end_with_the_mean_over_shots():
    run = replace(RUN, protocol="few-shot", macro_f1=0.5)
    shares = {(1, 1): 0.2, (1, 2): 0.4, (16, 1): 0.8, (16, 2): 0.8}
    whole = [replace(run, shots=k, seed=seed, accuracy=a) for (k, seed), a in shares.items()]
    (study,) = studies([*whole, *(replace(each, method="gda") for each in whole[:2])])
    table = next(score_tables(study))
    assert table.header == ["Method", "1", "16", "Mean"]
    assert [row[-1] for row in table.rows] == ["55.0 ± 7.1", "30.0 ± 14.1†"]


def test_datasets_with_one_name_are_told_apart():
    names = short_names(["/a/x/test", "/a/y/test", "/a/pacs", "/a/birds/split.json", "dtd"])
    assert list(names.values()) == ["x/test", "y/test", "pacs", "birds/split.json", "dtd"]


def shown(places, title="Mean", **changes):
    """The published figures in the one row of a table."""
    run = replace(RUN, accuracy=0.5, macro_f1=0.5, **changes)
    (study,) = studies(replace(run, data=data) for data in GROUPS.get(places, places.split()))
    table = next(table for table in score_tables(study) if table.title.startswith(title))
    return re.findall(r"\[(.*?),", " ".join(table.rows[0]))


def typed(settings):
    return dict(each.split("=") for each in settings.split(";") if each)


@pytest.mark.parametrize(
    ("method", "settings", "harmonic_mean"),
    [
        ("zeroshot", "", "71.70"),
        ("cocoop", "length=4;init=a photo of a", "75.83"),
        ("cocoop", "length=16", None),
        ("kgcoop", "", "77.00"),
        ("kgcoop", "length=6", None),
        ("prograd", "epochs=100", "76.16"),
        ("coop", "epochs=10;batch_size=4;lr=3.5e-3", "75.04"),
        ("ivlp", "image_length=0", "77.56"),
        ("ivlp", "image_length=0;depth=9", None),
        ("ivlp", "length=0;depth=12", "76.68"),
        ("ivlp", "length=2;image_length=2;depth=12;lr=0.0035;epochs=5", "77.90"),
        ("maple", "depth=9", "78.55"),
        ("maple", "depth=1", "76.67"),
        ("maple", "depth=3", None),
        ("maple", "init=", "78.52"),
        ("maple", "coupling=image-to-text", "77.10"),
        ("maple", "shared_map=true", "78.11"),
        ("maple", "deep_words=true", "77.88"),
        ("maple", "independent=2", "77.94"),
        ("cocoop", "meta_width=3466", "75.86"),
        ("promptsrc", "teacher=random", "79.68"),
        ("maple", "gone=1", None),
        ("promptsrc", "aggregation=gaussian;templates=60", "79.97"),
        ("promptsrc", "aggregation=gaussian;templates=1", "79.70"),
        ("promptsrc", "aggregation=none;templates=1", "79.55"),
        ("promptsrc", "aggregation=none;templates=60", None),
        ("promptsrc", "aggregation=uniform", "79.83"),
        ("promptsrc", "matching=mse", None),
        ("promptsrc", "matching=mse;logit_weight=0;aggregation=none;templates=1", "79.33"),
        ("mine:MaPLe", "", None),
    ],
)
def test_a_run_gets_the_figure_of_the_settings_that_it_comes_to(method, settings, harmonic_mean):
    figures = shown("eleven", method=method, settings=typed(settings))
    assert figures[-1:] == ([harmonic_mean] if harmonic_mean else [])


def test_every_named_setting_is_in_the_file_and_can_be_run():
    in_file = {key[1:3] for key in published._FIGURES}
    for method in published._NAMES["settings"]:
        for name, ways in published._settings(method):
            assert (method, name) in in_file
            for way in ways:
                (METHODS | ADAPTATIONS)[method].parse(way)


def test_every_method_with_a_published_mean_gets_it():
    means = {key[1] for key in published._FIGURES if key[::3] == ("base-to-novel", "eleven")}
    assert all(len(shown("eleven", method=method)) == 3 for method in means & set(METHODS))


def test_few_shot_figures_follow_the_shots():
    for shots, figures in (1, ["54.93"]), (8, ["78.07"]), (3, []), ("all", []):
        assert shown("eurosat", "eurosat", protocol="few-shot", shots=shots) == figures


def test_cvtes_main_figure_is_its_mean_and_its_cells_name_their_table():
    run = {"protocol": "few-shot", "method": "cvte", "template": ["a photo of a {}."]}
    assert shown("caltech101 dtd eurosat ucf101", **run) == ["84.78"]
    assert shown("dtd", "dtd", **run) == ["70.74 in its backbone study"]
    assert shown("dtd", "dtd", **run | {"template": ["a texture of {}."]}) == []


@pytest.mark.parametrize("attention", ["literal", "gated"])
def test_a_table_says_when_cvtes_text_adapter_is_idle(attention):
    (study,) = studies([replace(RUN, method="cvte", options={"attention": attention})])
    assert ("text adapter idle" in next(score_tables(study)).caption) == (attention == "literal")


@pytest.mark.parametrize(
    ("protocol", "method", "adaptation", "settings", "figures"),
    [
        ("test-time", "zeroshot", "", "", ["47.87"]),
        ("domain-shift", "zeroshot", "", "", ["47.77"]),
        ("test-time", "zeroshot", "tpt", "online=false", ["54.77"]),
        ("test-time", "zeroshot", "tpt", "online=true;oracle=false", ["6.96"]),
        ("test-time", "zeroshot", "tpt", "oracle=true", ["59.38"]),
        ("test-time", "zeroshot", "dynaprompt", "buffer=10", ["56.17"]),
        ("test-time", "zeroshot", "dynaprompt", "buffer=5", []),
        ("domain-shift", "coop", "dynaprompt", "", ["60.55"]),
        ("domain-shift", "coop", "tpt", "online=true", []),
        ("test-time", "coop", "dynaprompt", "", []),
    ],
)
def test_adapted_runs(protocol, method, adaptation, settings, figures):
    source = "imagenet" if protocol == "domain-shift" else ""
    run = {"protocol": protocol, "source": source, "method": method, "adaptation": adaptation}
    assert shown("imagenet-a", "Accuracy", **run, adaptation_settings=typed(settings)) == figures


def test_a_saved_model_is_matched_by_the_options_that_it_holds():
    def figures(**options):
        run = {"method": "maple", "saved_model": "m", "shots": None, "options": options}
        return shown("eleven", **run)[-1:]

    assert figures(length=2, depth=9, init="a photo of a", epochs=None) == ["78.55"]
    assert figures(length=2, depth=9, init="") == ["78.52"]
    assert figures(length=2, depth=9, init="a photo of a", optimizer="adam") == []


def test_the_deviation_is_the_one_that_the_caption_names():
    (study,) = studies([replace(RUN, seed=n, base=n / 10, recipe="fast") for n in (1, 2, 3)])
    (table,) = score_tables(study)
    assert table.rows[0][1] == "20.0 ± 10.0"
    assert "divisor n - 1" in table.caption
