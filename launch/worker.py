#!/usr/bin/env python3
"""A Beam worker for `--environment_type=PROCESS`, where Shardwright is already installed and there is no Docker.

It does the part of the SDK container's boot program that is still needed: asking the runner for the job's options
and addresses.
"""

import argparse
import os

import grpc
from google.protobuf import json_format, text_format


def provision() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--id", required=True, type=lambda text: text.strip("'"))  # Prism adds literal quotes
    parser.add_argument("--provision_endpoint", required=True)
    arguments, _ = parser.parse_known_args()
    os.environ["WORKER_ID"] = arguments.id  # Beam reads it as it is imported
    from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc

    with grpc.insecure_channel(arguments.provision_endpoint) as channel:
        service = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
        request = beam_provision_api_pb2.GetProvisionInfoRequest()
        info = service.GetProvisionInfo(request, metadata=[("worker_id", arguments.id)]).info
    os.environ.update(
        PIPELINE_OPTIONS=json_format.MessageToJson(info.pipeline_options),
        CONTROL_API_SERVICE_DESCRIPTOR=text_format.MessageToString(info.control_endpoint),
        LOGGING_API_SERVICE_DESCRIPTOR=text_format.MessageToString(info.logging_endpoint),
        RUNNER_CAPABILITIES=" ".join(info.runner_capabilities),
    )


if __name__ == "__main__":
    provision()
    from apache_beam.runners.worker import sdk_worker_main

    sdk_worker_main.main([])
