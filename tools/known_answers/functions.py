"""The rows for elementary functions."""


def all_rows():
    return []


def answer(row):
    raise NotImplementedError
