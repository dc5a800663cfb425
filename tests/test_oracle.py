"""The main comparison as ordinary tests, on a new seed each time."""

import difftwin

test_optimized_agrees_with_the_reference = difftwin.oracle_test("optimized")
