"""The text of the job scripts. Whatever a user typed is quoted for the shell that reads it."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from f2s_workflows.scheduler import log_pattern

SUBMIT, GROUP, SUBMITTED, LOGS = "submit.sh", "group.sbatch", "submitted.txt", "logs"
_GPUS = "CUDA_VISIBLE_DEVICES"
_OVERRIDES = {
    "partition": "SBATCH_PARTITION",
    "account": "SBATCH_ACCOUNT",
    "time": "SBATCH_TIMELIMIT",
    "mem": "SBATCH_MEM_PER_NODE SBATCH_MEM_PER_CPU SBATCH_MEM_PER_GPU",
    "gres": "SBATCH_GRES",
    "array": "SBATCH_ARRAY_INX",
}
Options = Mapping[str, object]  # of sbatch; those that are None are left out


def array_script(labels: Sequence[str], command: Sequence[str], options: Options) -> str:
    return _batch_script(
        options,
        f"labels=({shlex.join(labels)})",
        'label="${labels[$SLURM_ARRAY_TASK_ID]}"',
        'log="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID.log"',
        f'ln -sf "$log" "{LOGS}/sub-$label.log" || true',
        # An image's clean environment would not know which GPU is this job's.
        *[f'export APPTAINERENV_{_GPUS}="${{{_GPUS}:-0}}"'] * ("--nv" in command),
        f'exec {shlex.join(command)} --participant-label "$label"',
    )


def group_script(command: Sequence[str], options: Options) -> str:
    return _batch_script(options, f"exec {shlex.join(command)}")


def submit_script(
    folder: Path,
    jobs: Mapping[str, str],
    earlier: Sequence[str],
    extra: Sequence[str],
    in_turn: bool,
) -> str:
    """The group job waits for all others, the `earlier` ones too; `in_turn`, so does each array."""
    arrays = [name for name in jobs if name != GROUP]
    stated = [
        names
        for option, names in _OVERRIDES.items()
        if f"#SBATCH --{option}=" in "".join(jobs.values())
    ]
    lines = [
        "#!/bin/bash",
        "set -euo pipefail",
        f"cd {shlex.quote(str(folder))}",
        f"[[ ! -e {SUBMITTED} ]] || {{ echo 'Submitted before; run f2s slurm' >&2; exit 2; }}",
        f"unset {' '.join(stated)}  # they would override the scripts",
        f"after={shlex.quote(''.join(f':{job}' for job in earlier))}",
        "",
        "submit() {",
        f'    job=$(sbatch --parsable {shlex.join(extra)} "${{@:2}}" "$1")',
        '    job="${job%%;*}"  # a cluster\'s name may follow the number',
        f'    echo "$job $1" | tee -a {SUBMITTED}',
        '    after="$after:$job"',
        "}",
        "",
    ]
    dependency = '${after:+"--dependency=afterany$after"}'
    of_task, of_group = (
        shlex.quote(f"--output={log_pattern(folder / LOGS, name)}")
        for name in ("%A_%a.log", "group.log")
    )
    lines += [f"submit {name} {of_task} {dependency * in_turn}".rstrip() for name in arrays]
    return "\n".join([*lines, f"submit {GROUP} {of_group} {dependency}", ""])


def _batch_script(options: Options, *body: str) -> str:
    directives = [
        f"#SBATCH --{name}={value}" for name, value in options.items() if value is not None
    ]
    return "\n".join(["#!/bin/bash", *directives, "set -euo pipefail", *body, ""])
