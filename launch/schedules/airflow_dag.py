"""Rebuilds a Shardwright dataset every night. For Airflow 3; Shardwright stays in an environment of its own."""

import datetime
import subprocess

from airflow.sdk import dag, task

try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # Airflow 3.0 and 3.1
    from airflow.exceptions import AirflowFailException

COMMAND = ["/opt/shardwright/bin/shardwright", "build", "--config", "/etc/shardwright/recipe.toml"]
NEEDS_A_PERSON = {2: "The recipe or the source is wrong", 3: "Validation blocked the build"}


@dag(schedule="0 2 * * *", catchup=False, max_active_runs=1)
def shardwright_rebuild():
    @task(retries=2, retry_delay=datetime.timedelta(minutes=10))
    def build():
        finished = subprocess.run(COMMAND, check=False)
        if problem := NEEDS_A_PERSON.get(finished.returncode):
            raise AirflowFailException(f"{problem}: see the log above. A retry would end the same way.")
        finished.check_returncode()

    build()


shardwright_rebuild()
