"""Builds the adapters for real XLA and real LLVM, once, into the user's cache folder."""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from difftwin.ir.errors import InputError

TENSORFLOW_VERSION = "2.22.0"
LLVM_VERSIONS = range(14, 23)
_HERE = Path(__file__).parent
Say = Callable[[str], object]


def cache_folder() -> Path:
    if chosen := os.environ.get("DIFFTWIN_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "difftwin"


def _source(name: str) -> Path:
    return _HERE / f"{name}.cc"


def _program(name: str) -> Path:
    """Named after its source, so that another release of difftwin does not use a stale one."""
    return cache_folder() / "peers" / f"{name}-{hashlib.sha256(_source(name).read_bytes()).hexdigest()[:12]}"


def is_built(name: str) -> bool:
    return _program(name).is_file()


def built_peer(name: str) -> Path:
    if not is_built(name):
        raise InputError(f"the adapter for {name} is not built; run `difftwin peer build {name}`")
    return _program(name)


def _run(command: Sequence[str], purpose: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    except OSError as error:
        raise InputError(f"cannot {purpose}: {command[0]}: {error.strerror}") from None
    if done.returncode:
        tail = "\n".join(done.stderr.strip().splitlines()[-15:])
        raise InputError(f"cannot {purpose}: `{shlex.join(command)}` failed:\n{tail}")
    return done.stdout.strip()


def _compiler() -> list[str]:
    for command in (shlex.split(os.environ.get("CXX", "")), ["g++"], ["clang++"], ["c++"]):
        if command and shutil.which(command[0]):
            return command
    raise InputError("there is no C++ compiler; install one (on Debian: `apt-get install g++`), or set CXX")


def _tensorflow(given: Path | None, say: Say) -> Path:
    """The `tensorflow` folder of an unpacked wheel."""
    if given:
        folder = next((f for f in (given / "tensorflow", given) if (f / "include/xla").is_dir()), None)
        if folder is None:
            raise InputError(f"has no include/xla; give the folder of tensorflow-cpu=={TENSORFLOW_VERSION}", str(given))
        return folder.absolute()
    wheel = cache_folder() / f"tensorflow-cpu-{TENSORFLOW_VERSION}"
    if not (wheel / "tensorflow/include/xla").is_dir():
        if sys.platform != "linux":
            raise InputError("the adapter for xla needs Linux, where the tensorflow-cpu wheel ships XLA's library")
        say(f"Fetching the tensorflow-cpu {TENSORFLOW_VERSION} wheel (1.3 GB unpacked), which holds XLA.")
        partial = wheel.with_name(f"{wheel.name}.{os.getpid()}.partial")
        # Only its C++ is used, so the Python that the wheel was made for need not be this one.
        options = [
            "--no-deps",
            "--no-compile",
            "--only-binary=:all:",
            "--python-version=3.11",
            "--target",
            str(partial),
        ]
        purpose = f"fetch XLA; install tensorflow-cpu=={TENSORFLOW_VERSION} yourself, and give its folder as --from"
        try:
            _run(
                [sys.executable, "-m", "pip", "install", "-q", *options, f"tensorflow-cpu=={TENSORFLOW_VERSION}"],
                purpose,
            )
            partial.rename(wheel)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return wheel / "tensorflow"


def _xla_flags(given: Path | None, say: Say) -> tuple[list[str], list[str]]:
    folder = _tensorflow(given, say)
    records = sorted(folder.parent.glob("tensorflow*.dist-info"))
    version = records[0].stem.rpartition("-")[2] if records else "unknown"
    external = ["highwayhash", "farmhash_archive/src", "llvm-project/llvm/include", "llvm-project/mlir/include"]
    includes = [f"-I{folder / 'include'}", *(f"-I{folder / 'include/external' / each}" for each in external)]
    libraries = [f"-L{folder}", "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2", f"-Wl,-rpath,{folder}"]
    return ["-std=c++17", "-O1", "-DNDEBUG", f'-DPEER_VERSION="{version}"', *includes], libraries


def _llvm_config(given: Path | None) -> str:
    if given:
        found = shutil.which(str(given / "bin/llvm-config" if given.is_dir() else given))
        if not found:
            raise InputError("is neither an llvm-config nor a build tree with bin/llvm-config", str(given))
        return found
    for name in [*(f"llvm-config-{version}" for version in reversed(LLVM_VERSIONS)), "llvm-config"]:
        found = shutil.which(name)
        if found and Path(_run([found, "--includedir"], "ask LLVM"), "llvm/IR/Instructions.h").exists():
            return found
    raise InputError(
        "there is no LLVM with headers; install one from 14 to 22 (on Debian: `apt-get install llvm-22-dev`), "
        "or give an llvm-config or a build tree as --from"
    )


def _llvm_flags(given: Path | None, say: Say) -> tuple[list[str], list[str]]:
    config = _llvm_config(given)

    def ask(*options: str) -> list[str]:
        return shlex.split(_run([config, *options], "ask LLVM"))

    version = ask("--version")[0]
    if int(version.partition(".")[0]) < LLVM_VERSIONS[0]:
        raise InputError(f"is LLVM {version}, but {LLVM_VERSIONS[0]} or later is needed", config)
    say(f"Using LLVM {version}.")
    libraries = [*ask("--ldflags", "--libs", "core", "support", "--system-libs"), f"-Wl,-rpath,{ask('--libdir')[0]}"]
    return [*ask("--cxxflags"), "-O2"], libraries


def build_peer(name: str, source: Path | None = None, say: Say = print) -> Path:
    """With `source`, it is always built again, since a user's tree may have changed."""
    program = _program(name)
    if program.is_file() and source is None:
        return program
    compiler = _compiler()
    partial = program.with_name(f"{program.name}.{os.getpid()}.partial")
    try:
        program.parent.mkdir(parents=True, exist_ok=True)
        flags, libraries = (_xla_flags if name == "xla" else _llvm_flags)(source, say)
        say("Compiling the adapter.")
        _run(
            [*compiler, "-w", *flags, str(_source(name)), "-o", str(partial), *libraries],
            f"build the adapter for {name}",
        )
        partial.replace(program)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}; set DIFFTWIN_CACHE", str(program.parent)) from None
    finally:
        if partial.exists():
            partial.unlink()
    return program
