"""An Airflow DAG that runs a job file every day. Put the two side by side in the DAGs folder.

Launch records and the history must outlast a task: on workers that come and go, point
STRIDEWISE_JOBS and STRIDEWISE_HISTORY at a lasting disk.
"""

import datetime
from pathlib import Path

from airflow import DAG
from airflow.operators.bash import BashOperator

JOB = {"JOB_FILE": str(Path(__file__).with_name("llama2-7b-layouts.yml"))}

with DAG(
    dag_id="stridewise_layouts",
    schedule="0 4 * * *",
    start_date=datetime.datetime(2025, 1, 1),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 0},  # the job runs a lost shard again by itself
):
    sweep = BashOperator(
        task_id="sweep",
        # With exec, Airflow's SIGTERM reaches the launcher, which deletes its TPUs.
        bash_command='exec stridewise job run "$JOB_FILE"',
        env=JOB,
        append_env=True,
        cwd=str(Path.home()),
    )
    # Airflow sends SIGKILL if deleting takes long. This finishes it.
    clean_up = BashOperator(task_id="clean_up", bash_command="stridewise job cancel", trigger_rule="all_done")
    check = BashOperator(task_id="check", bash_command="stridewise history check")

    sweep >> [clean_up, check]
