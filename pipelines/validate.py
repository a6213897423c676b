"""`shardwright validate`: read TFRecords back, and report on what they hold."""

import platform
from collections.abc import Sequence
from typing import Any

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.pipelines.running import runners
from shardwright.validation.records.target import RESULT, Target, check_report_folder


def _need_tfx_bsl() -> None:
    try:
        # When its extension does not load, the package imports all the same, without these names.
        from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder  # noqa: F401
    except ImportError as error:
        raise ShardwrightError(
            f"`validate` needs tfx-bsl, which did not load ({error}). It has wheels only for Linux x86-64 and macOS "
            f"arm64, up to Python 3.13, and this is {platform.system()} {platform.machine()} with Python "
            f"{platform.python_version()}. Where it has wheels, `make install` or `pip install tfx-bsl` adds it. "
            "Builds run their checks without it, and `shardwright verify` checks shards."
        ) from None


def validate(target: Target, folder: str, beam_options: Sequence[str], workers: int | None) -> dict[str, Any] | None:
    """The result, whose files are in `folder`. None when the job was only translated, for another to start."""
    check_report_folder(folder)
    _need_tfx_bsl()

    def graph(root: Any) -> object:
        from shardwright.transforms.validate_records import ValidateRecords  # loads Beam, while the workers start

        return root | ValidateRecords(target, folder)

    workers = 1 if len(target.files) == 1 else workers
    paths = [folder, *(file.path for file in target.files[:1])]
    return runners.run_for_result(graph, storage.join(folder, RESULT), beam_options, workers, paths)
