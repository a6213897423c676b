"""Dataflow, as far as it goes with no network: the real runner's translation, and Google's own request types."""

import json
import re
import runpy
import shlex
import subprocess
import sys

import pytest
from apache_beam.portability.api import beam_runner_api_pb2

from support.builds import build, class_folders
from support.scale import ROOT, SECRET, free_port, upload

dataflow = pytest.importorskip("google.cloud.dataflow_v1beta3", reason="apache-beam[gcp] is not installed")

FOLDER = ROOT / "launch/dataflow"
SETTINGS = ["--project=p-test", "--image=image:1", "--folder=gs://b/flex/", "--print"]
JOB = [*SETTINGS, "--region=europe-west4", "--service-account=builder"]
OPTIONS = ["--size", "8", "--split", "train=0.8,test=0.2", "--exclude", "old photos/*;0:"]
WORKERS = ["--subnetwork=private", "--private-ips", "--machine-type=n2-standard-4", "--max-workers=40"]
BEAM = ["--", "--disk_size_gb", "70"]


def offline(folder):
    """Beam's options for writing the job request to `folder`. It never calls the endpoint."""
    folder.mkdir()
    places = [f"--temp_location={folder}", f"--staging_location={folder}", f"--template_location={folder}/job.json"]
    service = ["--runner=DataflowRunner", "--no_auth", f"--dataflow_endpoint=http://localhost:{free_port()}"]
    quick = "--experiments=disable_logging_submission_environment"
    return [*service, "--project=p-test", "--region=r", *places, quick]


def gcloud(capsys, *arguments):
    assert runpy.run_path(str(FOLDER / "launch.py"))["main"](arguments) == 0
    words = shlex.split(capsys.readouterr().out)
    return words, dict(word.partition("=")[::2] for word in words if word.startswith("--"))


def test_the_graph_does_not_grow_with_the_images(s3, tmp_path):
    sizes = []
    for name, counts in [("a", {"cat": 2, "dog": 2}), ("b", {f"class{i}": 10 for i in range(300)})]:
        source, job = class_folders(tmp_path / f"source-{name}", counts), tmp_path / f"job-{name}"
        result = build(source, tmp_path / name, size=8, balance="undersample", beam_options=offline(job))
        assert result.status == "submitted" and not (tmp_path / name / "releases").exists()
        graph = beam_runner_api_pb2.Pipeline.FromString((job / "pipeline.pb").read_bytes())
        assert "FailIfBlocked" in {step.unique_name for step in graph.components.transforms.values()}
        sizes.append((len(graph.components.transforms), graph.ByteSize()))
    assert sizes[0][0] == sizes[1][0]
    assert sizes[1][1] < 1.01 * sizes[0][1] < 5_000_000  # Dataflow takes 10 MB


@pytest.mark.slow
def test_a_scheduled_request_reaches_the_real_runner_through_the_template(s3, tmp_path, capsys, monkeypatch):
    source = upload(class_folders(tmp_path / "source", {"cat": 3, "dog": 3}), f"{s3.root}/photos")
    _, flags = gcloud(capsys, "schedule", *JOB, source, f"{s3.root}/out", *OPTIONS, *BEAM)
    launch = dataflow.LaunchFlexTemplateRequest.from_json(flags["--message-body"]).launch_parameter
    assert flags["--uri"].endswith("/projects/p-test/locations/europe-west4/flexTemplates:launch")

    metadata = dataflow.TemplateMetadata.from_json((FOLDER / "metadata.json").read_text())
    assert {parameter.name for parameter in metadata.parameters} == set(launch.parameters)
    for parameter in metadata.parameters:
        assert all(re.search(pattern, launch.parameters[parameter.name]) for pattern in parameter.regexes)

    passed = [f"--{name}={value}" for name, value in launch.parameters.items()]
    added = [*offline(tmp_path / "job"), f"--job_name={launch.job_name}", "--labels=goog-dataflow-template=flex"]
    line = runpy.run_path(str(FOLDER / "main.py"))["command_line"](passed + added)
    assert line[: line.index("--")] == ["build", source, f"{s3.root}/out", *OPTIONS]
    done = subprocess.run([sys.executable, FOLDER / "main.py", *passed, *added], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    job = dataflow.Job.from_json((tmp_path / "job/job.json").read_text())
    assert (job.name, job.type_) == (launch.job_name, dataflow.JobType.JOB_TYPE_BATCH)
    assert [image.container_image for image in job.environment.worker_pools[0].sdk_harness_container_images] == [
        "image:1"
    ]
    assert job.environment.worker_pools[0].disk_size_gb == 70
    assert not any(SECRET.encode() in path.read_bytes() for path in (tmp_path / "job").iterdir())


def test_a_run_and_a_schedule_launch_the_same_job_from_the_stored_template(capsys):
    template, flags = gcloud(capsys, "template", *SETTINGS)
    assert flags["--metadata-file"] == str(FOLDER / "metadata.json")
    _, flags = gcloud(capsys, "schedule", *JOB, "gs://b/photos", "gs://b/out", *OPTIONS)
    launch = json.loads(flags["--message-body"])["launchParameter"]
    run, flags = gcloud(capsys, "run", *JOB, "gs://b/photos", "gs://b/out/", *OPTIONS)
    _, separator, pairs = flags["--parameters"].split("^", 2)
    assert dict(pair.split("=", 1) for pair in pairs.split(separator)) == launch["parameters"]
    assert run[4] == launch["jobName"]
    assert template[4] == flags["--template-file-gcs-location"] == launch["containerSpecGcsPath"]


def test_the_workers_settings_reach_a_run_and_a_schedule(capsys):
    _, flags = gcloud(capsys, "schedule", *JOB, *WORKERS, "gs://b/photos", "gs://b/out", "--labels=test=gs://b/t.csv")
    got = dataflow.LaunchFlexTemplateRequest.from_json(flags["--message-body"]).launch_parameter.environment
    subnetwork = "regions/europe-west4/subnetworks/private"
    assert (got.subnetwork, got.machine_type, got.max_workers) == (subnetwork, "n2-standard-4", 40)
    assert got.ip_configuration == dataflow.WorkerIPAddressConfiguration.WORKER_IP_PRIVATE
    added = set(gcloud(capsys, "run", *JOB, *WORKERS, "gs://b/photos", "gs://b/out")[0])
    added -= set(gcloud(capsys, "run", *JOB, "gs://b/photos", "gs://b/out")[0])
    machine = "--worker-machine-type=n2-standard-4"
    assert added == {f"--subnetwork={subnetwork}", "--disable-public-ips", machine, "--max-workers=40"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["photos", "gs://b/out"], "photos is on this machine"),
        (["gs://b/photos", "gs://b/out", "--labels", "labels.csv"], "labels.csv is on this machine"),
        (["gs://b/photos", "gs://b/out", "--sise", "8"], "--sise"),
        (["gs://b/photos", "gs://b/out", "--size", "big"], "big"),
        (["gs://b/photos", "--size", "8"], "SOURCE and OUTPUT"),
        (["gs://b/photos", "gs://b/out", "--relabel", "fixes.csv"], "fixes.csv is on this machine"),
        (["--max-workers=0", "gs://b/photos", "gs://b/out"], "from 1 up"),
        (["gs://b/photos", "gs://b/out", "--", "--disk_size=70"], "Did you mean --disk_size_gb"),
        (["gs://b/photos", "gs://b/out", "--", "--worker_machine_type=e2"], "Give --machine-type before SOURCE"),
        (["gs://b/photos", "gs://b/out", "--", "--runner=FlinkRunner"], "Leave it out"),
        (["gs://b/photos", "gs://b/out", "--", "--s3_secret_access_key=hush"], "AWS_"),
    ],
)
def test_a_mistake_is_not_scheduled(capsys, arguments, words):
    with pytest.raises(SystemExit, match="2"):
        gcloud(capsys, "schedule", *JOB, *arguments)
    assert words in capsys.readouterr().err
