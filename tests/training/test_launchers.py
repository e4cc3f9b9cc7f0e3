"""The cluster launchers, against stand-ins for the programs that they call."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

AWKWARD = ['--workdir=it\'s a "run" $(false) `false` é;*', "--config.train.decay_at=(0.5, 0.9)", "", "a\nb\\"]
LAUNCHES = {"local.sh": ["2", "3"], "gpus.sh": ["0,1"], "slurm.sh": ["2", "4"], "tpu.sh": ["pod", "a-zone"]}
STAND_INS = {
    "python3": """exec "$REAL_PYTHON" -S -c "$RECORD" "$@" """,
    "sbatch": """for word; do case $word in --wrap=*) sh -c "${word#--wrap=}";; esac; done""",
    "srun": """while [ "${1#--}" != "$1" ]; do shift; done; exec "$@" """,
    "gcloud": """cd; for word; do case $word in --command=*.main*)
        for _ in ${ATTEMPTS:-1}; do sh -c "${word#*=}"; done;; esac; done""",
}
RECORD = "import json, os, sys; os.write(1, (json.dumps(sys.argv[1:]) + '\\n').encode())"


@pytest.fixture(scope="module")
def launch(checkout, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    programs = home / "dan-jax/.venv/bin"
    programs.mkdir(parents=True)
    for name, script in (STAND_INS | {"python": STAND_INS["python3"]}).items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    environment = {
        "PATH": f"{programs}:{os.defpath}",
        "HOME": home,
        "REAL_PYTHON": sys.executable,
        "RECORD": RECORD,
    }

    def launch(name, *arguments, **variables):
        command = [checkout / "launch" / name, *arguments]
        return subprocess.run(command, env=environment | variables, capture_output=True, encoding="utf-8")

    return launch


@pytest.mark.parametrize("name", LAUNCHES)
def test_arguments_reach_the_program_unchanged(launch, name):
    result = launch(name, *LAUNCHES[name], *AWKWARD)
    calls = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, len(calls)) == (0, 2 if name == "local.sh" else 1)
    for call in calls:
        ours = ("--config.train.hosts.", "--config.train.threads")
        assert [word for word in call if not word.startswith(ours)] == ["-m", "dan_jax.main", *AWKWARD]
        assert ("--config.train.hosts.detect=true" in call) == (name in ("slurm.sh", "tpu.sh"))


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_dry_run_prints_commands_and_starts_none(launch, name):
    result = launch(name, "--dry-run", *LAUNCHES[name], "--workdir=a", RECORD="print('started')")
    assert result.returncode == 0
    assert "-m dan_jax.main" in result.stdout
    assert "started" not in result.stdout


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")), min_size=1, max_size=3))
def test_a_dry_run_can_be_pasted_into_a_shell(launch, words):
    assert shlex.split(launch("gpus.sh", "--dry-run", "0", *words).stdout)[-len(words) :] == words


@pytest.mark.parametrize("name", LAUNCHES)
def test_missing_arguments_give_the_usage(launch, name):
    result = launch(name, "--config=a.py", "--data_dir=b", "--workdir=c")
    assert result.returncode == 2
    assert f"launch/{name} [--dry-run]" in result.stderr


def test_the_local_launcher_fails_when_any_process_fails(launch):
    script = "import sys; sys.exit(7 * sys.argv[-1].endswith('index=1'))"
    assert launch("local.sh", "3", "1", "--workdir=a", RECORD=script).returncode == 7


def test_the_local_launcher_passes_sigterm_on_and_waits(launch):
    script = """
import os, signal, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.2), os.write(1, b'saved'), os._exit(143)))
os.kill(os.getppid(), signal.SIGTERM)
time.sleep(30)
"""
    result = launch("local.sh", "1", "1", "--workdir=a", RECORD=script)
    assert (result.returncode, result.stdout) == (143, "saved")


@pytest.mark.parametrize(
    ("name", "platforms"), [("gpus.sh", "cuda,cpu"), ("slurm.sh", "cuda,cpu"), ("tpu.sh", "tpu,cpu")]
)
def test_an_accelerator_is_asked_for_by_name(launch, name, platforms):
    script = "import os; print(os.environ['JAX_PLATFORMS'])"
    assert launch(name, *LAUNCHES[name], "--workdir=a", RECORD=script).stdout.split() == [platforms]


def test_a_command_that_gcloud_repeats_starts_no_second_run(launch):
    result = launch("tpu.sh", *LAUNCHES["tpu.sh"], "--workdir=a", RECORD="print('started')", ATTEMPTS="1 2")
    assert result.stdout.split() == ["started"]
