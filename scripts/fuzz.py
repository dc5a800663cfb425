"""Fuzzes one reader with atheris: `python scripts/fuzz.py hlo|ll|protocol -max_total_time=600`.

The seeds and the properties are those of the quick tests in `tests/test_fuzz.py`.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
with atheris.instrument_imports(include=["difftwin"]):
    from fuzz_targets import TARGETS, WORDS


def main() -> None:
    check, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for k, seed in enumerate(seeds()):
            (corpus / str(k)).write_text(seed)
        words.write_text("".join('"' + "".join(f"\\x{b:02x}" for b in word.encode()) + '"\n' for word in WORDS))
        atheris.Setup([sys.argv[0], str(corpus), f"-dict={words}", "-timeout=20", *sys.argv[2:]], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
