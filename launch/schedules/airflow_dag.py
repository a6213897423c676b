"""Rebuilds, prunes and checks a Shardwright dataset every night.

For Airflow 3; Shardwright stays in an environment of its own.
"""

import datetime
import subprocess

from airflow.sdk import dag, task

try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # Airflow 3.0 and 3.1
    from airflow.exceptions import AirflowFailException

SHARDWRIGHT, DATASET = "/opt/shardwright/bin/shardwright", "/srv/dataset"
COMMAND = [SHARDWRIGHT, "build", "--config", "/etc/shardwright/recipe.toml"]
NEEDS_A_PERSON = {2: "The recipe or the source is wrong", 3: "Validation blocked the build"}


@dag(schedule="0 2 * * *", catchup=False, max_active_runs=1)
def shardwright_rebuild():
    @task(retries=2, retry_delay=datetime.timedelta(minutes=10))
    def build():
        finished = subprocess.run(COMMAND, check=False)
        if problem := NEEDS_A_PERSON.get(finished.returncode):
            raise AirflowFailException(f"{problem}: see the log above. A retry would end the same way.")
        finished.check_returncode()

    # It runs after a failed build too, or a disk that is too full for one would stay so.
    @task(trigger_rule="all_done")
    def prune():
        subprocess.run([SHARDWRIGHT, "prune", DATASET, "--keep", "7"], check=True)

    @task(trigger_rule="all_done")
    def status():
        subprocess.run([SHARDWRIGHT, "status", DATASET, "--max-age", "26h"], check=True)

    # Airflow judges a run by its last tasks, so a failure in any of the three must reach this one.
    @task
    def done():
        pass

    built = build()
    checks = [prune(), status()]
    built >> checks
    [built, *checks] >> done()


shardwright_rebuild()
