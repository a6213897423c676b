"""Each schedule under its own tool or schema, with the paths that a user would edit pointed at a real installation."""

import configparser
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from shardwright import Dataset
from support.builds import class_folders, command

ROOT = Path(__file__).parents[2]
SCHEDULES = ROOT / "launch/schedules"
SHARDWRIGHT = Path(sys.executable).with_name("shardwright")
# Each version, and what to install beside it. 3.0's own API fails with the newest libraries.
AIRFLOWS = {"3.0.6": ["fastapi==0.116.1", "cadwyn==5.4.4"], "3.3.2": []}

pytestmark = pytest.mark.slow


def edited(name, edits):
    text = (SCHEDULES / name).read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def installed(folder, program=SHARDWRIGHT):
    """A source and a recipe, and the edits that lead a schedule to them."""
    class_folders(folder / "photos", {"cat": 3, "dog": 3})
    (folder / "recipe.toml").write_text('source = "photos"\noutput = "dataset"\nworkers = 1\n')
    return {"/opt/shardwright/bin/shardwright": program, "/etc/shardwright/recipe.toml": folder / "recipe.toml"}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_units(tmp_path):
    service, timer = tmp_path / "shardwright.service", shutil.copy(SCHEDULES / "shardwright.timer", tmp_path)
    text = edited(service.name, installed(tmp_path))

    def complaints(text):
        service.write_text(text)
        ran = subprocess.run(["systemd-analyze", "verify", service, timer], capture_output=True, text=True, check=False)
        return ran.returncode, ran.stdout + ran.stderr  # an unknown key is only a warning

    assert complaints(text) == (0, "")
    assert "RestartPreventStatus" in complaints(text.replace("PreventExitStatus", "PreventStatus"))[1]

    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(text)
    assert "3" in unit["Service"]["RestartPreventExitStatus"].split()
    subprocess.run(shlex.split(unit["Service"]["ExecStart"]), check=True)
    assert Dataset.open(tmp_path / "dataset").counts == {"train": 6}


def passes_until_a_build_fails(folder, lines):
    """The lines of a check, on the dataset of `installed`."""
    assert [line[1] for line in lines] == ["prune", "status"]
    for source, exits in (("photos", [0, 0]), ("gone", [0, 1])):
        command("build", folder / source, folder / "dataset", "--workers", 1)
        assert [subprocess.run([SHARDWRIGHT, *line[1:]], check=False).returncode for line in lines] == exits


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_check(tmp_path):
    installed(tmp_path)
    service, timer = (
        tmp_path / "shardwright-check.service",
        shutil.copy(SCHEDULES / "shardwright-check.timer", tmp_path),
    )
    edits = {"/opt/shardwright/bin/shardwright": SHARDWRIGHT, "/srv/dataset": tmp_path / "dataset"}
    service.write_text(text := edited(service.name, edits))
    ran = subprocess.run(["systemd-analyze", "verify", service, timer], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stdout + ran.stderr) == (0, "")
    passes_until_a_build_fails(tmp_path, [shlex.split(line) for line in re.findall(r"(?m)^ExecStart=(.*)", text)])


def test_kubernetes_check(tmp_path):
    from kubernetes_validate import validate

    installed(tmp_path)
    cronjob = yaml.safe_load(edited("check-cronjob.yaml", {"/data/dataset": tmp_path / "dataset"}))
    validate(cronjob, "1.37", strict=True)
    pod = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    passes_until_a_build_fails(tmp_path, [step["command"] for step in pod["initContainers"] + pod["containers"]])


def test_kubernetes_cronjob(tmp_path):
    from kubernetes_validate import ValidationError, validate

    config, cronjob = yaml.safe_load_all(edited("cronjob.yaml", {'"/data/': f'"{tmp_path}/', '"10m"': "0"}))
    for document in (config, cronjob):
        validate(document, "1.37", strict=True)
    with pytest.raises(ValidationError):
        validate({**cronjob, "spec": {**cronjob["spec"], "concurrency": "Forbid"}}, "1.37", strict=True)

    job = cronjob["spec"]["jobTemplate"]["spec"]
    (container,) = job["template"]["spec"]["containers"]
    rule = job["podFailurePolicy"]["rules"][0]
    assert cronjob["spec"]["concurrencyPolicy"] == "Forbid"
    assert (rule["action"], rule["onExitCodes"]["containerName"]) == ("FailJob", container["name"])
    assert 3 in rule["onExitCodes"]["values"]

    recipe = installed(tmp_path)["/etc/shardwright/recipe.toml"]
    recipe.write_text(config["data"][Path(container["command"][-1]).name])
    subprocess.run([SHARDWRIGHT, *container["command"][1:-1], recipe], check=True)
    assert Dataset.open(tmp_path / "dataset").shape == (256, 256, 3)


@pytest.fixture(scope="module", params=list(AIRFLOWS))
def airflow(request, tmp_path_factory):
    """Runs Airflow's command, which is installed on first use: its dependencies conflict with Beam's."""
    venv = ROOT / f".cache/airflow-{request.param}"
    if not (venv / "bin/airflow").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        packages = [f"apache-airflow=={request.param}", *AIRFLOWS[request.param]]
        subprocess.run([venv / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
    home = tmp_path_factory.mktemp("airflow")
    (home / "dags").mkdir()
    env = {
        **os.environ,
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
        "SCARF_ANALYTICS": "false",
        "DO_NOT_TRACK": "1",
    }
    subprocess.run([venv / "bin/airflow", "db", "migrate"], env=env, check=True)

    def run_dag(text):
        (home / "dags/airflow_dag.py").write_text(text)
        line = [venv / "bin/airflow", "dags", "test", "shardwright_rebuild"]
        return subprocess.run(line, env=env, check=False).returncode

    return run_dag


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("trouble", "exits"), [(None, [0]), ("unreadable", [3]), ("disk", [1, 1, 1])])
def test_airflow_retries_a_failure_but_not_a_blocked_build(airflow, tmp_path, trouble, exits):
    log, program = tmp_path / "exits", tmp_path / "logged"
    limit = "ulimit -f 1; " if trouble == "disk" else ""
    run = f'({limit}{shlex.quote(str(SHARDWRIGHT))} "$@")'
    program.write_text(f"#!/bin/sh\n{run}\nended=$?\necho $1 $ended >> {shlex.quote(str(log))}\nexit $ended\n")
    program.chmod(0o755)
    edits = {**installed(tmp_path, program), "minutes=10": "seconds=0", "/srv/dataset": tmp_path / "dataset"}
    text = edited("airflow_dag.py", edits)
    if trouble == "unreadable":
        for path in (tmp_path / "photos/cat").iterdir():
            path.write_bytes(path.read_bytes()[:60])

    assert (airflow(text) == 0) == (trouble is None)
    *builds, pruned, checked = sorted(log.read_text().splitlines())
    assert builds == [f"build {status}" for status in exits]
    assert pruned.startswith("prune") and (checked == "status 0") == (trouble is None)
    assert (tmp_path / "dataset/releases").exists() == (trouble is None)
