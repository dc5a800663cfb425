"""The main comparison as ordinary tests, with the executing judges too."""

import difftwin

test_optimized_agrees_with_the_reference = difftwin.oracle_test("optimized", judge=True)
