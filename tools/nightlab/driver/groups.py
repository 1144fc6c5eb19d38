"""The lab's own commands: those that need a driver of their own, and the rest."""

from nightlab.commands import parser

GROUPS: parser.Groups = {
    "demo": ("nightlab.driver.demo", "Take a real study from start to report, with no model"),
    "compare": ("nightlab.driver.compare", "Say whether one command or branch beats another"),
    "loop": ("nightlab.driver.command", "Run phases until a gate or the end (this is ./loop.sh)"),
    **parser.GROUPS,
    "serve": ("nightlab.driver.serve", "Serve the public site, live"),
    "completion": ("nightlab.driver.completion", "Print the script for your shell's Tab key"),
    "hook": ("nightlab.driver.hooks", "Answer one of Claude Code's hooks"),
}
