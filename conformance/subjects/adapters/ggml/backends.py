"""From $TENSORPROOF_GGML_BACKEND to a running backend of ggml."""

import ctypes as c
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, NamedTuple

import psutil

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.subjects.adapters.ggml import bindings

SETTING = "TENSORPROOF_GGML_BACKEND"
DEFAULT = "CPU"
# Of `ggml_backend_dev_type`.
_CPU, _GPU, _INTEGRATED_GPU = range(3)
# ggml calls these GPUs too, so only their descriptions give them away.
_SOFTWARE_DEVICES = re.compile(r"llvmpipe|lavapipe|swiftshader|microsoft basic render", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Backend:
    lib: c.CDLL
    name: str
    handle: int
    weight_buffer_type: int
    buffer_type: int
    runs_on: Literal["emulated", "device"] | None
    # `ggml_get_type_traits_cpu`, if this is the CPU.
    cpu_traits: Any


class _Choice(NamedTuple):
    name: str
    device: int
    weight_buffer_type: int


def open_backend(lib: c.CDLL) -> Backend | None:
    """None if this build has no CPU backend and no other was named. Raises `SetupError`."""
    named = os.environ.get(SETTING)
    try:
        registry = bindings.open_registry(lib)
    except OSError as error:
        if named:
            raise SetupError(f"{SETTING} needs libggml beside libggml-base: {error}") from None
        return None
    available: dict[str, None] = {}
    for choice in _choices(lib, registry):
        family = lib.ggml_backend_reg_name(lib.ggml_backend_dev_backend_reg(choice.device)).decode()
        if (named or DEFAULT).lower() in (choice.name.lower(), family.lower()):
            return _start(lib, choice)
        available[choice.name] = None
    if named:
        raise SetupError(f"{SETTING}: ggml has no {named!r} here. It has: {', '.join(available) or 'none'}.")
    return None


def runs_on(device_type: int, description: str) -> Literal["emulated", "device"] | None:
    if device_type not in (_GPU, _INTEGRATED_GPU):
        return None
    return "emulated" if _SOFTWARE_DEVICES.search(description) else "device"


def _choices(lib: c.CDLL, registry: c.CDLL) -> Iterator[_Choice]:
    """Those linked in, then those in files beside the library, then those where ggml itself looks."""
    yield from _registered(lib, registry)
    if hasattr(registry, "ggml_backend_load_all_from_path"):
        for folder in (os.fsencode(bindings.folder_of(lib)), None):
            registry.ggml_backend_load_all_from_path(folder)
            yield from _registered(lib, registry)


def _registered(lib: c.CDLL, registry: c.CDLL) -> Iterator[_Choice]:
    for device in map(registry.ggml_backend_dev_get, range(registry.ggml_backend_dev_count())):
        name = lib.ggml_backend_dev_name(device).decode()
        yield _Choice(name, device, lib.ggml_backend_dev_buffer_type(device))
        if address := _offered(lib, device, "ggml_backend_dev_get_extra_bufts"):
            for extra in takewhile(bool, bindings.GET_EXTRA_BUFFER_TYPES(address)(device) or ()):
                yield _Choice(lib.ggml_backend_buft_name(extra).decode(), device, extra)


def _start(lib: c.CDLL, choice: _Choice) -> Backend:
    if not (handle := lib.ggml_backend_dev_init(choice.device, None)):
        raise SetupError(f"{SETTING}: ggml could not start {choice.name}")
    if set_threads := _offered(lib, choice.device, "ggml_backend_set_n_threads"):
        bindings.SET_THREADS(set_threads)(handle, _threads())
    device_type = lib.ggml_backend_dev_type(choice.device)
    return Backend(
        lib=lib,
        name=choice.name,
        handle=handle,
        weight_buffer_type=choice.weight_buffer_type,
        buffer_type=lib.ggml_backend_dev_buffer_type(choice.device),
        runs_on=runs_on(device_type, lib.ggml_backend_dev_description(choice.device).decode("latin-1")),
        cpu_traits=bindings.cpu_traits_function(set_threads) if device_type == _CPU else None,
    )


def _offered(lib: c.CDLL, device: int, function: str) -> Any:
    return lib.ggml_backend_reg_get_proc_address(lib.ggml_backend_dev_backend_reg(device), function.encode())


def _threads() -> int:
    """ggml's own default is four on any machine, and its threads spin while they wait for each other."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting):
        return int(setting)
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores
