"""Every Ray node here is started under `kept_private`, and so stays on loopback."""

import ipaddress
import os
import shutil
import signal
import socket
import sys
from itertools import count, islice
from pathlib import Path

import pytest
from support import fitted
from tiny import write_folder

from shotfit import ShotfitError, ShotfitWarning
from shotfit.common.errors import warn
from shotfit.datasets.sources import find_images
from shotfit.distributed import connect, connection
from shotfit.distributed.labelling import Labeller, packed

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")  # Ray brings its own

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Ray's clusters need Linux"),
    pytest.mark.usefixtures("own_ray_folder"),
]


@pytest.fixture(scope="module")
def classifier(clip):
    return fitted("auto", clip, cache=False)


@pytest.fixture(scope="module")
def model(classifier, tmp_path_factory):
    classifier.save(path := tmp_path_factory.mktemp("m") / "m")
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("archive"), shots=250, seed=2)
    (folder / "green" / "empty.png").touch()
    return folder


@pytest.fixture(scope="class")
def nodes():
    from ray.cluster_utils import Cluster

    watchful = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    with connection.kept_private():
        nodes = Cluster()
        try:
            nodes.add_node(num_cpus=1, _system_config=watchful, **connection.EMBEDDED)
            nodes.add_node(num_cpus=1, **connection.EMBEDDED)
            yield nodes
        finally:
            nodes.shutdown()


def labeller(classifier):
    return Labeller(packed(classifier._predictor), None, 1, 0.6, "cpu", "fp32", cache=False)


def test_the_embedded_cluster_listens_on_loopback_and_leaves_nothing(run, model, test, monkeypatch):
    before, nodes, listeners = set(psutil.Process().children(recursive=True)), set(), []

    def inspect_then_stop(shutdown=ray.shutdown):
        nodes.update(set(psutil.Process().children(recursive=True)) - before)
        assert not any("dashboard.py" in " ".join(node.cmdline()) for node in nodes)
        listeners.extend(c for node in nodes for c in node.net_connections() if not c.raddr)
        shutdown()

    monkeypatch.setattr(ray, "shutdown", inspect_then_stop)
    assert run("predict", model, test, "--ray", "local") == run("predict", model, test)
    hosts = {ipaddress.ip_address(c.laddr.ip.removeprefix("::ffff:")) for c in listeners}
    assert hosts
    assert all(host.is_loopback for host in hosts)
    _, alive = psutil.wait_procs(nodes, timeout=60)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_mistakes_get_one_message(run, model, test, monkeypatch):
    def refusal(address):
        printed = run("predict", model, test, "-o", "rows.csv", "--ray", address, code=2)
        assert (printed.err.count("\n"), list(Path().iterdir())) == (1, [])
        return printed.err

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "Cannot use the Ray cluster" in refusal(f"127.0.0.1:{deaf.getsockname()[1]}")
    assert "HOST:PORT" in refusal("locl")
    monkeypatch.setattr(connection, "find_spec", lambda _: None)
    assert "'.[ray]'" in refusal("local")


@pytest.mark.parametrize("name", connection._PRIVATE)
def test_a_ray_that_cannot_be_kept_private_is_not_started(name, monkeypatch):
    started, environment = [], dict(os.environ)
    monkeypatch.setattr(ray, "init", lambda *_, **__: started.append(True))
    monkeypatch.delattr(name)
    with pytest.raises(ShotfitError, match=f"has no {name}.*not started"), connect("local"):
        pass
    assert (started, dict(os.environ)) == ([], environment)


@pytest.mark.slow
class TestTwoNodes:
    def test_predict_resumes_with_known_labels_and_an_adaptation(self, run, nodes, model, test):
        shutil.copytree(test, "relative")
        Path("mine.csv").write_text("image,label\nrelative/red/07.png,gold\n")
        command = ["predict", model, "relative", "--known", "mine.csv", "--top", 2, "--no-cache"]
        command += ["--adapt", "zero", "--set", "views=8", "-o"]
        run(*command, "alone.csv")
        Path("spread.csv").write_bytes(Path("alone.csv").read_bytes()[:200])
        run(*command, "spread.csv", "--resume", "--ray", nodes.address)
        assert Path("spread.csv").read_bytes() == Path("alone.csv").read_bytes()

    def test_a_benchmark_gives_the_same_runs(self, run, nodes, clip, test):
        command = ["bench", "few-shot", "--data", test, "--backbone", clip, "--precision", "fp32"]
        command += ["--method", "probe", "--method", "coop", "--set", "epochs=2"]
        command += ["--shots", 1, "--seeds", 1, "--out"]
        run(*command, "alone")
        run(*command, "spread", "--ray", nodes.address)
        alone, spread = (
            {file.parent.name: file.read_bytes() for file in Path(out).rglob("predictions.csv")}
            for out in ("alone", "spread")
        )
        assert (len(alone), spread) == (2, alone)

    def test_map(self, nodes, tmp_path, capsys):
        def square_after_one_death(number):
            if number == 3 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return number**2

        def refuse(item):
            raise ShotfitError(item)

        with connect(nodes.address) as cluster:
            endless = count()
            squares = islice(cluster.map(square_after_one_death, endless), 6)
            assert list(squares) == [0, 1, 4, 9, 16, 25]
            assert (tmp_path / "died").exists()
            assert next(endless) < 20
            with pytest.warns(ShotfitWarning, match=r"^Mind\.$"):
                assert list(cluster.map(warn, ["Mind."])) == [None]
            with pytest.raises(ShotfitError, match=r"^No\.$"):
                list(cluster.map(refuse, ["No."]))
            with pytest.raises(ShotfitError, match="worker failed with ModuleNotFoundError"):
                list(cluster.map(__import__, ["a_module_that_workers_lack"]))
        assert capsys.readouterr().out == ""

    def test_a_gpu_is_taken_unless_the_device_is_the_cpu(self, nodes):
        def gpus(_):
            return ray.get_runtime_context().get_assigned_resources().get("GPU", 0)

        node = nodes.add_node(num_cpus=1, num_gpus=1, **connection.EMBEDDED)
        with connect(nodes.address) as cluster:
            taken = [next(cluster.map(gpus, [0], device)) for device in (None, "cuda", "cpu")]
        nodes.remove_node(node)
        assert taken == [1, 1, 0]

    def test_a_node_killed_midway_costs_no_row(self, nodes, classifier, archive):
        paths, expected = find_images(archive), list(classifier.label(archive))
        with connect(nodes.address) as cluster:
            rows = labeller(classifier).rows(cluster, paths)
            early = list(islice(rows, 100))
            nodes.remove_node(next(iter(nodes.worker_nodes)), allow_graceful=False)
            assert [*early, *rows] == expected

    def test_a_worker_that_lacks_a_file_says_so(self, nodes, classifier, clip, test, tmp_path):
        stranded = labeller(fitted("zeroshot", shutil.copytree(clip, tmp_path / "gone")))
        shutil.rmtree(tmp_path / "gone")
        only_here = f"/proc/self/task/{os.getpid()}/root{test}/red/08.png"
        with connect(nodes.address) as cluster:
            with pytest.raises(ShotfitError, match=r"worker on .* cannot see .*08\.png"):
                list(labeller(classifier).rows(cluster, [only_here]))
            with pytest.raises(ShotfitError, match=r"cannot open the backbone .*gone"):
                list(stranded.rows(cluster, find_images(test)))
