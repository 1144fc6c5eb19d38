from .experiment import DiceRolled


def rolls(call):
    for each in call.lab.record.oldest_first(DiceRolled):
        call.print(f"{each.exp} {each.total}")


PARSERS = {"rolls": lambda parser: parser.does(rolls, "reading", right="working")}
