"""Each use of Beam's private interfaces still works, and stock Beam still needs it."""

import copy
import importlib.util
import pkgutil
import re
import signal
import tomllib
from pathlib import Path
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, StandardOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.job_server import StopOnExitJobServer
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.runners.worker import statesampler
from apache_beam.transforms.userstate import is_stateful_dofn

from shardwright.pipelines.running import runners
from shardwright.transforms.beam_internals import CachedOptions, PlainDoFn, adapt_job_service, job_servers


@pytest.mark.parametrize(("base", "searched"), [(beam.DoFn, True), (PlainDoFn, False)])
def test_beam_searches_only_the_methods_that_dir_lists(base, searched):
    seen = []

    class Watched(base):
        def process(self, element):
            yield element

        @property
        def helper(self):
            seen.append(True)

    assert not is_stateful_dofn(Watched())
    assert bool(seen) == searched


@pytest.mark.parametrize(("base", "once"), [(beam.DoFn, False), (PlainDoFn, True)])
def test_beam_takes_the_arguments_of_a_method_from_its_hook(base, once):
    class Doubling(base):
        def process(self, element, window=beam.DoFn.WindowParam):
            yield 2 * element

    first, second = (Doubling().get_function_arguments("process") for _ in range(2))
    assert first == (["element", "window"], [beam.DoFn.WindowParam])
    assert (first is second) == once


def test_only_stock_beam_weighs_the_side_inputs_of_a_local_job():
    def graph(root):
        return root | beam.Create([1]) | beam.Map(max, beam.pvalue.AsSingleton(root | "Side" >> beam.Create([2])))

    with mock.patch("apache_beam.runners.worker.statecache.get_deep_size", return_value=1) as weigh:
        runners.run(graph, [], [])
        assert not weigh.called
        with beam.Pipeline("FnApiRunner", PipelineOptions([])) as root:
            graph(root)
        assert weigh.called


@pytest.mark.parametrize(
    "spared",
    [
        "bz2.BZ2Compressor",
        "concurrent.futures.thread._WorkItem",
        "apache_beam.transforms.core.get_signature",
        "apache_beam.transforms.core._get_function_body_without_inners",
        "apache_beam.metrics.monitoring_infos.int64_counter",
    ],
)
def test_only_stock_beam_compresses_reads_and_counts_the_steps_of_a_local_job(spared):
    def graph(root):
        return root | beam.Impulse() | beam.Map(len)

    with mock.patch(spared, wraps=pkgutil.resolve_name(spared)) as work:
        runners.run(graph, [], [])
        ours = work.call_count
        with beam.Pipeline("FnApiRunner", PipelineOptions([])) as root:
            graph(root)
        assert work.call_count - ours > ours


def test_only_stock_beam_has_a_thread_time_each_stage(tmp_path):
    def note(_, path):
        Path(path).write_text(str(statesampler.get_current_tracker().started))

    runners.run(lambda root: root | beam.Impulse() | beam.Map(note, str(tmp_path / "ours")), [], [])
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as root:
        _ = root | beam.Impulse() | beam.Map(note, str(tmp_path / "stock"))
    assert [(tmp_path / name).read_text() for name in ("ours", "stock")] == ["False", "True"]


def test_beam_still_calls_the_methods_that_dir_hides(tmp_path):
    class Noting(PlainDoFn):
        def start_bundle(self):
            self.seen = []

        def process(self, element):
            self.seen.append(element)

        def finish_bundle(self):
            (tmp_path / "seen").write_text(str(self.seen))

    runners.run(lambda root: root | beam.Create([7]) | beam.ParDo(Noting()), [], [])
    assert (tmp_path / "seen").read_text() == "[7]"


@pytest.mark.parametrize(("kind", "kept"), [(PipelineOptions, False), (CachedOptions, True)])
def test_only_our_options_keep_their_views(kind, kept):
    options = kind([])
    assert (options.view_as(StandardOptions) is options.view_as(StandardOptions)) == kept


def test_a_kept_view_changes_the_options_that_gave_it_and_no_copy_of_them():
    options = CachedOptions([])
    options.view_as(GoogleCloudOptions).impersonate_service_account = "a"  # with this, a copy gets a store of its own
    copied = copy.copy(options)
    copied.view_as(GoogleCloudOptions).project = "p"
    assert [each.get_all_options()["project"] for each in (options, copied)] == [None, "p"]


@pytest.mark.parametrize(("lifted", "following"), [(False, 7), (True, None)])
def test_the_job_servers_timeout_covers_submitting_and_not_following(lifted, following):
    service = mock.MagicMock()
    service.Prepare.return_value.preparation_id = "job"
    service.Prepare.return_value.artifact_staging_endpoint.url = ""
    runner = PortableRunner()
    runner.default_job_server = lambda options: mock.Mock(start=lambda: service)
    if lifted:
        adapt_job_service(runner, mock.Mock(), mock.Mock())
    runner.create_job_service(PipelineOptions(["--job_server_timeout=7"])).submit(beam_runner_api_pb2.Pipeline())
    calls = service.Prepare, service.GetStateStream, service.GetMessageStream
    assert [call.call_args.kwargs["timeout"] for call in calls] == [7, following, following]


@pytest.mark.parametrize("adapted", [False, True])
def test_starting_a_job_server_leaves_sigint_alone_and_the_server_can_be_stopped(adapted, request):
    before, server, runner = signal.getsignal(signal.SIGINT), mock.Mock(), PortableRunner()
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    runner.default_job_server = lambda options: StopOnExitJobServer(server)
    started = job_servers(runner)
    if adapted:
        adapt_job_service(runner, mock.Mock(), mock.Mock())
    runner.create_job_service(PipelineOptions([]))
    assert (signal.getsignal(signal.SIGINT) == before) == adapted
    started[0].stop()
    server.stop.assert_called_once()


def test_beam_has_the_modules_that_a_local_build_hides():
    hidden = [name for name in runners._UNUSED_LOCALLY if name.startswith("apache_beam.")]
    assert hidden and all(map(importlib.util.find_spec, hidden))


def test_no_untested_beam_can_be_installed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (cap,) = re.findall(r"apache-beam>=[\d.]+,<([\d.]+)", " ".join(project["dependencies"]))
    major, minor = map(int, beam.__version__.split(".")[:2])
    assert cap == f"{major}.{minor + 1}"
