"""The launch files for Flink, as far as they can be checked without submitting a job."""

import json
import operator
import re
import runpy
import shutil
import urllib.request

import psutil
import pytest
import yaml

from shardwright.cli.build import build
from shardwright.pipelines.running import submission
from support.scale import ROOT, wait_until

LAUNCH = ROOT / "launch"
flink = runpy.run_path(str(LAUNCH / "flink/cluster.py"))


def test_the_image_has_the_locked_beam():
    locked = re.search(r"^apache-beam==(\S+)", (ROOT / "requirements.lock").read_text(), re.MULTILINE)[1]
    assert re.findall(r"_sdk:(\S+)", (LAUNCH / "Dockerfile").read_text()) == [locked]


def test_the_kubernetes_manifests_fit_their_schemas_and_our_command_line():
    from kubernetes_validate import validate

    documents = list(yaml.safe_load_all((LAUNCH / "flink/kubernetes.yaml").read_text()))
    for document in documents:
        validate(document, "1.37", strict=True)
    properties = yaml.safe_load(documents[1]["data"]["FLINK_PROPERTIES"])
    assert properties.keys() >= flink["MEMORY"].keys()
    java_only = operator.methodcaller("add_argument", "--max_bundle_size")
    command = documents[-1]["spec"]["template"]["spec"]["containers"][0]["command"]
    context = build.make_context("build", command[2:])
    for flags in (context.meta["beam_options"], flink["beam_options"]("127.0.0.1:1", "server.jar")):
        assert submission._parse(flags, java_only).flink_version == flink["MINOR"]
        assert type(submission.Submission(flags, [context.params["source"]]).pipeline.runner).__name__ == "FlinkRunner"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_the_flink_cluster_starts_on_loopback_and_stops():
    before = set(psutil.Process().children(recursive=True))
    with flink["cluster"]() as address:
        with urllib.request.urlopen(f"http://{address}/overview") as reply:
            overview = json.load(reply)
        started = set(psutil.Process().children(recursive=True)) - before
        hosts = {link.laddr.ip for process in started for link in process.net_connections() if link.status == "LISTEN"}
    assert (overview["flink-version"], overview["taskmanagers"], overview["slots-total"]) == (flink["FLINK"], 2, 2)
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    wait_until(lambda: not any(process.is_running() for process in started))
