from nightlab.cli import run

run()
