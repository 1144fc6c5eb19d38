"""One scripted session through the real driver."""

from support import backends


def hold(study, script, level="enforced", phase="build"):
    """Run the script as this phase's session, and return what it printed."""
    if level == "enforced":
        backends.require("bubblewrap")
    study.conf(isolation=level)
    study.agent(**{phase: f"set +e\n{script}\ntrue"})
    study.walk_to(phase).lab("loop", "--max-iterations", 1)
    return study.read(f".lab/sessions/{study.last('session.end')['session']}.log")
