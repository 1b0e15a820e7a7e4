"""Time limits and requeueing under SLURM."""

import logging
import math
import os
import subprocess
from collections.abc import Mapping

logger = logging.getLogger(__name__)

SECONDS_TO_SAVE = 120


def save_deadline(environ: Mapping[str, str] = os.environ) -> float:
    """When to save and leave, in seconds since 1970. SLURM tells a job its end from version 23.02 on."""
    if "SLURM_JOB_END_TIME" not in environ:
        return math.inf
    end = int(environ["SLURM_JOB_END_TIME"])
    return end - min(SECONDS_TO_SAVE, (end - int(environ.get("SLURM_JOB_START_TIME", 0))) / 4)


def own_job(environ: Mapping[str, str] = os.environ) -> str | None:
    """The name by which `scontrol` knows this job and no other.

    One element of an array has the array's own number for its `SLURM_JOB_ID`, and that number means all of them.
    A heterogeneous job goes by the number of its first component.
    """
    if {"SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"} <= environ.keys():
        return f"{environ['SLURM_ARRAY_JOB_ID']}_{environ['SLURM_ARRAY_TASK_ID']}"
    return environ.get("SLURM_JOB_ID_HET_GROUP_0") or environ.get("SLURM_JOB_ID")


def requeue() -> None:
    """Puts this job, if it is one, back in the queue. SLURM then ends its processes."""
    if job := own_job():
        logger.info("Requeueing the SLURM job %s.", job)
        try:
            subprocess.run(["scontrol", "requeue", job], check=True, capture_output=True, text=True, timeout=60)
        except (OSError, subprocess.SubprocessError) as error:
            logger.warning("The job was not requeued: %s", getattr(error, "stderr", None) or error)
