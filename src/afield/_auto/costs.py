"""How long work takes on this hardware, roughly."""

import time

import torch
from torch.utils.flop_counter import FlopCounterMode

from afield._model.backbones import Backbone
from afield._model.hardware import Hardware

_USEFUL_SHARE = 0.6  # of the speed of a large matrix product, that a network reaches
_USUAL_RATES = {"cuda": 1e13, "mps": 1.5e12}
_USUAL_THREAD_RATES = {"fp32": 4e10, "bf16": 1.2e11}
_PRODUCT_SIDES = {"cpu": 768, "cuda": 4096, "mps": 2048}
SECONDS_A_STEP, SECONDS_A_FILE = 0.004, 0.001
# Of the image-text backbone, so that a plan can weigh it without fetching it.
TEXT_BACKBONE_OPERATIONS, TEXT_BACKBONE_BYTES, TEXT_BACKBONE_SECONDS = 3.5e10, 1.5e9, 20
OPERATIONS_A_NAME, BYTES_A_SECOND = 1.1e10, 1e7
SECONDS_A_CPU_PASS = 5e-5  # of one image, beside its arithmetic; it matters for small networks


def operations_an_image(backbone: Backbone) -> float:
    with FlopCounterMode(display=False) as counter:
        rows = len(backbone.dry_pass())
    return float(counter.get_total_flops() / rows)


def usual_rate(hardware: Hardware) -> float:
    """Operations a second for this kind of hardware. The same on every run, unlike a timing."""
    on_cpu = _USUAL_THREAD_RATES[hardware.precision] * torch.get_num_threads() ** 0.9
    return float(_USUAL_RATES.get(hardware.device.type, on_cpu))


def measured_rate(hardware: Hardware) -> float:
    side, seconds = _PRODUCT_SIDES[hardware.device.type], []
    matrix = torch.ones(side, side, device=hardware.device)
    for _ in range(8):
        began = time.perf_counter()
        with hardware.autocast():
            (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - began)
    return _USEFUL_SHARE * 2 * side**3 / sorted(seconds)[len(seconds) // 2]
