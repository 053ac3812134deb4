"""The one place that imports onnxruntime, which would otherwise report its use to Microsoft."""

import os
from typing import Any

from afield._images.parallel import cores

OPSET = 20


def quiet_onnxruntime() -> Any:
    """The module. Call this before anything else that may import it, such as torch's exporter."""
    # Read once, as it starts. It prevents the uploader and the lasting device id.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    # For a program that had started it already, and for Windows builds that ignore the variable.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def threads() -> int:
    """By itself it would count cores that this process may not use, and ignore this variable."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return int(stated) if stated.isdecimal() and int(stated) else cores()


def open_session(content: bytes, count: int | None = None) -> Any:
    """With that many threads, or else with all."""
    onnxruntime = quiet_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    options.intra_op_num_threads = count or threads()
    # Between passes, its threads would spin on the cores that decode the next images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    slower = ["SkipLayerNormFusion"]  # than the two operators that it joins
    return onnxruntime.InferenceSession(
        content, options, ["CPUExecutionProvider"], disabled_optimizers=slower
    )
