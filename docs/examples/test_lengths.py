import difftwin


class Lengths:
    """Answers two questions about masks. An answer may leave any key out."""

    tasks = ("mask",)

    def answer(self, case: difftwin.MaskCase) -> dict[str, bool]:
        return {"changes_length": len(case.mask) != case.n, "increases_length": len(case.mask) > case.n}


test_oracle = difftwin.oracle_test(Lengths(), examples=400)
