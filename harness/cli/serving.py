"""`difftwin serve`, without typer, which would take half of the time to the first reply."""

from __future__ import annotations

import os
import sys


def serve_standard_streams(impl: str | None) -> None:
    from ..implementations import PEERS, local_side
    from ..protocol import server

    if impl in PEERS:
        from ..peers.build import built_peer

        program = built_peer(impl)
        os.execv(program, [str(program)])
    replies = server.take_standard_output()
    server.serve(local_side(impl or "optimized"), sys.stdin.buffer, replies)
