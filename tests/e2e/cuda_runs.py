"""What the tests of the CUDA back end share."""

import subprocess


def run_alone(program, stand_in, quirks=""):
    env = {**stand_in, "STAND_IN": quirks, "JOB_ID": "job"}
    return subprocess.run(
        [program], cwd=program.parent, env=env, capture_output=True, text=True, check=True, timeout=120
    )


def losses(opscope, trace="trace"):
    return {loss["cause"]: loss["count"] for loss in opscope.json("tasks", trace)["quality"]["losses"]}
