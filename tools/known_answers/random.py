"""The rows for random draws."""


def all_rows():
    return []


def answer(row):
    raise NotImplementedError
