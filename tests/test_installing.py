"""shotfit outside the checkout, as pip installs it."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from browsing import settle
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def call(*command, **settings):
    return subprocess.run(command, check=True, capture_output=True, text=True, **settings).stdout


def command_in(site):
    (command,) = site.glob("*/shotfit" + sysconfig.get_config_var("EXE"))
    return command


def package_files(folder):
    return {p.relative_to(folder) for p in folder.glob("shotfit/**/*.*") if p.suffix != ".pyc"}


@pytest.fixture(scope="module", params=["wheel", "git"])
def site(request, tmp_path_factory):
    """The folder that it is installed in, without its dependencies."""
    project, site = map(tmp_path_factory.mktemp, ["project", "site"])
    shutil.copytree(ROOT / "src", project / "src")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, project)
    pip = [sys.executable, "-m", "pip"]
    if request.param == "wheel":
        call(*pip, "wheel", "--no-deps", ".", cwd=project)
        (wanted,) = project.glob("*.whl")
    elif not shutil.which("git"):
        pytest.skip("there is no git on PATH")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
            call(*git, *step, cwd=project)
        wanted = f"git+{project.as_uri()}"
    call(*pip, "install", "--no-deps", "--target", site, wanted)
    return site


@pytest.fixture
def outside(site, tmp_path):
    return {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}


def test_every_file_is_installed_and_is_the_one_used(site, outside):
    assert package_files(site) == package_files(ROOT / "src")
    code = "import shotfit; print(shotfit.__file__)"
    assert str(site) in call(sys.executable, "-c", code, **outside)


@pytest.mark.parametrize("site", ["wheel"], indirect=True)
def test_the_demo_runs(site, outside, siglip):
    assert "fitted" in call(command_in(site), "demo", "--backbone", siglip, **outside)


@pytest.mark.parametrize("site", ["wheel"], indirect=True)
def test_the_app_opens_with_all_its_assets(site, outside, siglip, train, browser):
    shutil.copytree(train, outside["cwd"] / "archive")
    command = [command_in(site), "teach", "archive", "--no-browser", "--backbone", siglip]
    page, answers = browser.new_page(), {}
    page.on("response", lambda response: answers.update({response.url: response.status}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **outside) as app:
        try:
            page.goto(app.stdout.readline())
            settle(page)
            page.close()
        finally:
            app.kill()
    assert set(answers.values()) == {200}
    assert {".js", ".css"} <= {Path(address).suffix for address in answers}


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [own for name, own in project["optional-dependencies"].items() if name != "dev"]
    lines = [line for own in (project["dependencies"], *extras) for line in own]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    imported = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    providers = packages_distributions()
    assert not {
        name
        for name in imported - {"shotfit", *sys.stdlib_module_names}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }


@pytest.mark.skipif(not shutil.which("make"), reason="there is no make on PATH")
def test_make_stops_at_an_old_python(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 12)")
    old = f"PYTHON=PYTHONPATH=. {sys.executable}"
    with pytest.raises(subprocess.CalledProcessError) as stopped:
        call("make", "--file", ROOT / "Makefile", "demo", old, cwd=tmp_path)
    assert "needs Python 3.11" in stopped.value.stderr
    assert not (tmp_path / ".venv").exists()
