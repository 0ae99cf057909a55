"""Training under SLURM's variables, which are mocked, and under signals."""

import errno
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

COMMAND = [sys.executable, "-m", "uqrecon_training", "fit", "smoke", "--device", "cpu", "--stages", "member-0"]
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
ONE_TASK = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "uq", "SLURM_NTASKS": "1", "SLURM_NNODES": "1"}
ONE_TASK |= dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"), "0")
pytestmark = pytest.mark.training


def start(cohort, folder, *options, **variables):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        environment = os.environ | LOOPBACK | {"MASTER_PORT": str(probe.getsockname()[1])} | variables
    words = [*COMMAND, "--data", cohort, "-o", folder, "--devices", "2", *options]
    return subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def succeeds(process):
    with process:
        errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0, errors


def test_two_devices_train_alike_however_they_are_started_and_stopped(cohort, tmp_path):
    steps = ("--set", "training.steps=60")
    succeeds(start(cohort, tmp_path / "one_task", *steps, **ONE_TASK))

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    under_srun = ONE_TASK | {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2", "MASTER_PORT": port}
    ranks = [
        start(cohort, tmp_path / "srun", *steps, **under_srun | {"SLURM_PROCID": n, "SLURM_LOCALID": n}) for n in "01"
    ]
    ranks[0].stdout.readline()
    ranks[1].send_signal(signal.SIGTERM)  # one is enough, and both stop at one step
    stopped = {rank.communicate(timeout=60)[1].splitlines()[-1] for rank in ranks}
    assert (len(stopped), "stopped at step" in stopped.pop()) == (1, True)

    with start(cohort, tmp_path / "srun", *steps) as first:
        first.stdout.readline()
        for process in (*psutil.Process(first.pid).children(), first):
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in first.communicate(timeout=60)[1]
    succeeds(start(cohort, tmp_path / "srun", *steps))
    assert len({(tmp_path / name / "member-0.safetensors").read_bytes() for name in ("one_task", "srun")}) == 1


def test_a_signal_to_every_process_stops_a_job_with_workers_cleanly(cohort, tmp_path):
    with start(cohort, tmp_path, "--devices", "1", "--workers", "1", "--set", "training.steps=60") as job:
        job.stdout.readline()
        for process in (*psutil.Process(job.pid).children(), job):
            process.send_signal(signal.SIGTERM)
        errors = job.communicate(timeout=60)[1]
    assert "stopped at step" in errors and "Traceback" not in errors


def test_a_wrong_number_of_tasks_is_refused(train, cohort, tmp_path, monkeypatch):
    for name, value in (ONE_TASK | {"SLURM_NTASKS": "3", "SLURM_NTASKS_PER_NODE": "3"}).items():
        monkeypatch.setenv(name, value)
    refusal = train(*COMMAND[3:], "--data", cohort, "-o", tmp_path, "--devices", 4, status=1)
    assert "needs 4 tasks, and SLURM started 3" in refusal.stderr


def test_a_stray_lightning_checkpoint_is_not_resumed_from(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hpc_ckpt_1.ckpt").write_text("another program's")
    succeeds(start(cohort, tmp_path / "m", **ONE_TASK))
    assert (tmp_path / "m" / "member-0.safetensors").exists()


def test_named_stages_take_no_lock_and_a_run_can_finish_without_locks(train, cohort, tmp_path, monkeypatch):
    tried = []

    def unsupported(*_):
        tried.append(True)
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    common = ("--data", cohort, "-o", tmp_path, "--methods", "two-stage")
    train(*COMMAND[3:], *common)
    assert not tried
    finished = train(*COMMAND[3:-2], *common)
    assert ("trained and calibrated" in finished.stdout, finished.stderr.count("no working file locks")) == (True, 1)


def test_the_sample_script_requeues_before_its_time_limit(tmp_path):
    script = Path(__file__).parents[1] / "scripts" / "slurm.sbatch"
    assert "#SBATCH --signal=B:USR1@" in script.read_text()
    mocks = {
        "srun": "echo $$ > pid; echo started; exec sleep 60",
        "scontrol": 'echo "$@"; kill "$(cat pid)"',  # as SLURM stops a job that it requeues
    }
    for name, body in mocks.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = ONE_TASK | {"SLURM_ARRAY_TASK_ID": "0", "SLURM_NTASKS_PER_NODE": "4"}
    environment = os.environ | variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with subprocess.Popen(["bash", script, "d", "m"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        time.sleep(0.1)
        job.send_signal(signal.SIGUSR1)
        assert job.communicate(timeout=20)[0] == b"requeue 7\n"
