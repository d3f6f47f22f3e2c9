"""Installed copies, used away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from catalogue import CHECKOUT
from harness import experiment, params
from projects import create

SHIPPED = ["pyproject.toml", "README.md", "LICENSE", "dvc.yaml", "params.yaml", ".gitignore"]


def call(*command, cwd=None):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_init_and_repro_work_from_an_installed_package(tmp_path, route):
    source = tmp_path / "source"
    for folder in ("components", "flows"):
        shutil.copytree(CHECKOUT / folder, source / folder)
    for name in SHIPPED:
        shutil.copy(CHECKOUT / name, source)
    if route == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
        (package,) = source.glob("dist/*.whl")
    else:
        call("git", "init", "-q", source)
        call("git", "add", ".", cwd=source)
        call("git", "-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", ".", cwd=source)
        package = f"git+{source.as_uri()}"

    # The new environment borrows this one's libraries; a path entry leaves out editable installs.
    venv.create(home := tmp_path / "venv")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    scripts = Path(paths["scripts"])
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    call(scripts / "python", "-m", "pip", "install", *options, package)
    shutil.rmtree(source)

    project = create(tmp_path / "project", params({"x": experiment("toys:Choice-v0")}), scripts)
    where = project.call(str(scripts / "python"), "-c", "import rlpipe; print(rlpipe.__file__)")
    assert Path(where.strip()).is_relative_to(home)
    assert project.call("git", "show", "HEAD:params.yaml") == (CHECKOUT / "params.yaml").read_text()
    if route == "git":  # pip builds the same wheel from it, so one whole pipeline is enough.
        assert "probe@x" in project.call(str(scripts / "python"), "-m", "dvc", "repro", "resolve")
        return
    output = project.call(str(scripts / "python"), "-m", "dvc", "repro")
    assert "models:/x/1" in output and project.metrics("evaluate", "x")["return_mean"] == 1
