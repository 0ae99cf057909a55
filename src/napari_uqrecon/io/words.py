"""Small pieces of the sentences that people read."""


def counted(n: int, noun: str) -> str:
    return f"{n} {noun}{'s' * (n != 1)}"
