def bench() -> None:
    pass


def faults() -> None:
    pass


def hunt() -> None:
    pass
