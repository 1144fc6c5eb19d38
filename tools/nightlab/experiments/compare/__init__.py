"""`type: compare`: does this arm beat that one, or clear this bar?"""
