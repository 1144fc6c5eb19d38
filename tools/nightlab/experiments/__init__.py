"""The types of experiment. Each is a module here that has a `TYPE`, or a folder with these:

- `experiment.py`: its `TYPE`, behind the interface in `base`.
- `commands.py`, if any: the `PARSERS` of the `COMMANDS` that its `__init__` lists.
- `report.py` or `report/`, if any: its `SECTION`, behind the interface in `report.sections`.

The last two are found by name, and belong to the layers that they are named for.
"""
