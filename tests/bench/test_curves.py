from shotfit.bench.analyses import curves
from shotfit.bench.records import Folder, Record, write_table
from shotfit.bench.reporting import drawing
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import studies
from shotfit.methods.fast import SettledModel

FLAGS = "--method coop --method ivlp --set epochs=2 --set warm_epochs=0 --by-epoch"


def test_a_curve_ends_at_the_reported_model(bench, table, monkeypatch):
    fit = SettledModel.fit

    def fit_and_spoil(model, task):  # a closing stage that is sure to change the scores
        fit(model, task)
        model.image_vectors.data.mul_(1000)

    monkeypatch.setattr(SettledModel, "fit", fit_and_spoil)
    bench("base-to-novel", f"{FLAGS} --set settle_epochs=1")
    row = table()[1]
    curve = table(f"out/runs/{row['run']}/epochs.csv")
    assert [point["epoch"] for point in curve] == ["0", "1", "2"]
    assert (curve[-1]["base"], curve[-1]["novel"]) == (row["base"], row["novel"])


def test_every_curve_gets_a_panel_that_names_its_one_seed(tmp_path, monkeypatch):
    folder, records = Folder(tmp_path), []
    for number in range(14):
        common = {"protocol": "base-to-novel", "data": "d", "backbone": "b", "recipe": "fast"}
        for seed in 1, 2:
            run = {"method": f"m{number}", "seed": seed, "run": f"{number}-{seed}"}
            records.append(Record(**common, **run, shots=16))
        point = {"epoch": 0, "base": 1, "novel": 1}
        write_table(folder.file(f"{number}-1", "epochs.csv"), list(point), [point])
    monkeypatch.setattr(drawing, "_rendered", lambda panels, _: {"png": list(panels)})
    results = Results(studies(records)[0], folder)
    (lines,), (points,) = curves.by_epoch(results), curves.novel_against_base(results)
    drawn = dict(drawing.files(lines))
    titles = drawn["epochs.png"] + drawn["epochs-page-2.png"]
    assert titles == [f"m{number} on d, seed 1" for number in range(14)]
    assert "seeds 1, 2" not in lines.caption
    assert "seeds 1, 2" in points.caption
