"""Choosing the device and precision, and recording what a result depends on."""

import platform
import shutil
import sys
import sysconfig
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import torch

from rlpipe.errors import RlpipeError
from rlpipe.networks.params import NetworkParams
from rlpipe.params import Json
from rlpipe.training.params import TrainParams

_HEAVY_PRODUCTS = 1 << 23  # Per pass of a batch: two layers of 256 at a batch of 128.
_REPLAY_SHARE = 0.7  # Of a GPU's free memory; the rest is for networks and batches.


def choose_device(name: str, slot: int = 0) -> torch.device:
    """Runs with different `slot`s take the GPUs in turn, unless `name` has an index."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda":
        if (device.index or 0) >= (found := torch.cuda.device_count()):
            raise RlpipeError(f"train.device is {name}, and PyTorch finds {found} CUDA devices")
        device = torch.device("cuda", slot % found if device.index is None else device.index)
        torch.cuda.set_device(device)
    elif device.type == "mps" and not torch.backends.mps.is_available():
        raise RlpipeError("train.device is mps, and PyTorch finds no such device")
    return device


def is_heavy(network: NetworkParams, batch_size: int) -> bool:
    """Whether arithmetic outweighs the cost of calling it. If not, casts only slow it."""
    products = sum(left * right for left, right in pairwise(network.hidden))
    return network.convolves or products * batch_size >= _HEAVY_PRODUCTS


def suits_helper(network: NetworkParams) -> bool:
    """An MLP's operations are too short to hand to another thread, and batch norm's statistics
    would change while that thread reads them.
    """
    return network.convolves and network.norm != "batch"


def choose_execution(train: TrainParams, device: torch.device) -> str:
    if device.type == "cuda":
        return "graphs" if train.cuda_graphs else "eager"
    tools = bool(shutil.which("g++")) and Path(sysconfig.get_path("include"), "Python.h").exists()
    possible = device.type == "cpu" and sys.platform == "linux" and tools
    if train.compile is True and not possible:
        raise RlpipeError(
            "train.compile needs Linux, g++, Python's headers and the CPU. Set it to auto."
        )
    return "compiled" if train.compile and possible else "eager"


def choose_precision(name: str, device: torch.device, heavy: bool) -> torch.dtype:
    if name == "auto" and heavy:
        if device.type == "cuda":
            name = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
        elif device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
            name = "bf16"
    return torch.bfloat16 if name == "bf16" else torch.float32


def choose_replay_device(device: torch.device, size_bytes: int) -> torch.device:
    if device.type == "cuda" and size_bytes <= _REPLAY_SHARE * torch.cuda.mem_get_info(device)[0]:
        return device
    return torch.device("cpu")


def configure_torch(threads: int) -> None:
    """Settings for repeatable, fast arithmetic."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    # Freeing one large block raises glibc's threshold for mapping memory, so that activations are
    # then reused from the heap and not faulted in afresh at every update.
    torch.empty(30 << 20, dtype=torch.uint8)


def describe_platform(device: torch.device, precision: torch.dtype, execution: str) -> Json:
    """Two runs with equal inputs are bit-identical when this is equal too."""
    if device.type == "cuda":
        processor = torch.cuda.get_device_name(device)
    else:
        processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    libraries = ("torch", "lightning", "numpy", "gymnasium", "ale-py")
    return {
        "device": device.type,
        "processor": processor,
        "precision": "bf16" if precision == torch.bfloat16 else "fp32",
        "execution": execution,
        **{library: version(library) for library in libraries},
    }
