"""Python runs this at start-up, because `opscope run` puts its folder first on PYTHONPATH.

It starts the sampler of stacks, arranges for a runtime to be recorded if the program imports it, and then
gets out of the way: the folder leaves sys.path, and the sitecustomize that Python would have run does run.
"""

import os
import sys


def _start() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    try:
        import _opscope_hooks

        _opscope_hooks.give_way_to_other_profilers()
        _opscope_hooks.attach_when_torch_is_imported()
        if os.environ.get("OPSCOPE_RUNTIMES") != "off":
            _opscope_hooks.follow_runtimes()
        if os.environ.get("OPSCOPE_STACKS") != "off":
            _opscope_hooks.sample_stacks()
    except Exception as error:
        sys.stderr.write(f"opscope: the Python of process {os.getpid()} is not being recorded: {error}\n")
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    # Under -I, -E or -S, libopscope_reach.so runs this file, and Python has run any sitecustomize it wants.
    if __name__ != "sitecustomize":
        return

    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        # The import that is running this file expects to find a module of its name afterwards.
        sys.modules.setdefault("sitecustomize", ours)


_start()
