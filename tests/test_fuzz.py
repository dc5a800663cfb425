import random
import re

import pytest

from fuzz_targets import TARGETS, WORDS


def mutated(text, mixer):
    pieces = re.findall(r"[\w.-]+|\s+|.", text, re.DOTALL)
    for _ in range(mixer.choice([1, 1, 2, 4])):
        at, kind = mixer.randrange(len(pieces)), mixer.randrange(5)
        new = [[], [mixer.choice(WORDS)], [mixer.choice(pieces)], [mixer.choice(WORDS), pieces[at]], [""]][kind]
        pieces[at : at + 1 + (kind == 4) * mixer.randrange(40)] = new or [""]
    return "".join(pieces)


@pytest.mark.parametrize("target", TARGETS)
def test_a_damaged_input_raises_only_input_errors(target):
    check, seeds = TARGETS[target]
    mixer, texts = random.Random(0), seeds()
    for _ in range(4000):
        check(mutated(mixer.choice(texts), mixer).encode())
