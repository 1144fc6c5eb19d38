"""Hold one conversation with an agent, as a session does."""

import subprocess

from nightlab.agents import registry


def converse(name, request, on_start=lambda process: None):
    """Run an agent as a plain process. Returns the models seen live, and the outcome."""
    conversation = registry.get(name).start(request)
    invocation = conversation.invocation
    with subprocess.Popen(
        invocation.argv,
        cwd=request.project,
        env={**request.env, **invocation.env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        on_start(process)
        process.stdin.write(invocation.stdin)
        process.stdin.close()
        must_end = any(conversation.read(line) for line in process.stdout)
        if must_end:
            process.kill()
    return list(conversation.served), conversation.finish(None if must_end else process.returncode)
