# One image for the command line, Flink's worker pool, and Dataflow's workers and Flex Template launcher.
# From the repository's root:  docker build --platform linux/amd64 --file launch/Dockerfile --tag IMAGE .
# UNTESTED: it has not been built. See docs/scale.md.
# Dataflow's workers and its template launcher are x86-64, whatever the machine that builds this.
FROM --platform=linux/amd64 python:3.11-slim

# The boot program must come from the Beam release that requirements.lock names.
COPY --from=apache/beam_python3.11_sdk:2.78.0 /opt/apache/beam /opt/apache/beam
COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

# Shard bytes depend on the image libraries, so every version is the locked one.
WORKDIR /opt/shardwright
COPY requirements.lock pyproject.toml README.md ./
COPY pipelines pipelines
COPY transforms transforms
COPY shardwright shardwright
RUN pip install --no-cache-dir --constraint requirements.lock ".[dataflow]"
COPY launch/dataflow/main.py /template/main.py
WORKDIR /template

ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/main.py
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]
