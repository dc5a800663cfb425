"""The tasks, by name. A new one is a file in this folder and an entry here.

A task imports its generator, its shrinker and its judge where it uses them, so that `serve` starts without them.
"""

from __future__ import annotations

from typing import Any

from .alias import AliasTask
from .base import Task
from .dataflow import DataflowTask
from .interference import InterferenceTask
from .mask import MaskTask

TASKS: dict[str, Task[Any]] = {
    task.name: task for task in (DataflowTask(), AliasTask(), InterferenceTask(), MaskTask())
}
