"""A default backbone's pass in afield, beside onnxruntime and, if it is installed, OpenVINO.

python benchmarks/features.py RUN IMAGES

RUN is a run on that backbone. The rivals get torch's plain export of it. All start from decoded
images and end with answers, and each rival counts with the better of two ways to share the cores.
"""

import argparse
import importlib.util
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from races import race, speedup
from scale import print_table

import afield
from afield._cli.memory import keep_freed_memory
from afield._encoders.onnx_runtime import quiet_onnxruntime, threads
from afield._images.decode import decode
from afield._onnx_engine.graph import Graph
from afield._predict.sources import expand

Work = Callable[[np.ndarray], object]
FLOATS, DYNAMIC, APART = (
    ("onnxruntime", "OpenVINO"),
    "onnxruntime's dynamic int8",
    ", an image a core",
)


def session_of(model: Path | bytes, count: int) -> Work:
    options = (onnxruntime := quiet_onnxruntime()).SessionOptions()
    options.intra_op_num_threads = count
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it slows the next
    session = onnxruntime.InferenceSession(model, options)
    return lambda images: session.run(None, {"images": images})


def an_image_a_core(work: Work) -> Work:
    pool = ThreadPoolExecutor(threads())
    return lambda images: list(pool.map(work, images[:, None]))


def rivals_of(run: Path, scratch: Path) -> dict[str, Work]:
    quiet_onnxruntime()
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    whole, narrow = afield.export(run, out=scratch / "a.onnx", precision="fp32"), scratch / "b.onnx"
    del (plain := onnx.load(whole)).graph.value_info[:]
    wide = {own.name for own in plain.graph.initializer if own.dims[1:] and min(own.dims) > 255}
    nodes = [own.name for own in plain.graph.node if own.input[1:2] and own.input[1] in wide]
    options = {"per_channel": True, "reduce_range": True, "nodes_to_quantize": nodes}
    quantize_dynamic(plain, narrow, ["MatMul"], **options)  # the backbone's, and not the head's
    found = {}
    for name, file in ((FLOATS[0], whole), (DYNAMIC, narrow)):
        found[name] = session_of(file, threads())
        found[name + APART] = an_image_a_core(session_of(file, 1))
    if importlib.util.find_spec("openvino"):
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads()}
        settings["ENABLE_HYPER_THREADING"] = True
        found[FLOATS[1]] = openvino.Core().compile_model(whole, "CPU", settings)
        streams = openvino.Core().compile_model(whole, "CPU", settings | {"NUM_STREAMS": threads()})
        queue = openvino.AsyncInferQueue(streams, threads())
        found[FLOATS[1] + APART] = lambda x: [*map(queue.start_async, x[:, None]), queue.wait_all()]
    return found


def integer_peak() -> tuple[Work, float]:
    """One product on every core, and its operations. It is deep, so that memory does not bind."""
    graph, shape = Graph(), (512, 2048)
    product = graph(
        "MatMulInteger", graph.input("images", np.uint8, 1, *shape), np.ones(shape[::-1], "i1")
    )
    work = an_image_a_core(session_of(graph.finished({"sums": product}).SerializeToString(), 1))
    rows = np.ones((64 * threads(), *shape), np.uint8)
    return lambda _: work(rows), 2.0 * rows.size * shape[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    keep_freed_memory()
    model = afield.load(options.run)
    files = expand(options.images, None)[:16]
    images = np.stack([decode(file, model._predictor.decoding) for file in files])
    with tempfile.TemporaryDirectory() as scratch:
        rivals = {"afield": model._of_pixels, **rivals_of(options.run, Path(scratch))}
    rivals["afield in fp32"] = afield.load(options.run, precision="fp32")._of_pixels
    peak, operations = integer_peak()
    batch = race(
        {n: lambda e=e: e(images) for n, e in (rivals | {"": peak}).items()}, options.rounds
    )
    alone = {n: lambda e=e: e(images[:1]) for n, e in rivals.items() if not n.endswith(APART)}
    one = race(alone, 3 * options.rounds)

    def over(seconds: dict[str, list[float]], names: tuple[str, ...], ours: str) -> str:
        best = min(
            (own for name, own in seconds.items() if name.removesuffix(APART) in names), key=median
        )
        return speedup(seconds[ours], best) if ours in seconds else ""

    header = ("", "images a second", "over fp32", "one image", "over dynamic int8", "one image")
    rows = [
        (
            name,
            f"{len(images) / median(batch[name]):.1f}",
            *(over(own, names, name) for names in (FLOATS, (DYNAMIC,)) for own in (batch, one)),
        )
        for name in rivals
    ]
    print_table(header, *rows)
    ours = len(images) * model._predictor.encoder.operations_an_image() / median(batch["afield"])
    most = operations / median(batch[""])
    print(f"The pass reaches {ours / most:.0%} of an integer product's {most / 1e9:,.0f} GOP/s.")
    if (about := Path("/proc/cpuinfo")).exists():
        sets = re.findall(r"\b(?:avx2|avx512f|\w*vnni|amx_int8|asimddp|i8mm)\b", about.read_text())
        print("Instruction sets:", *sorted(set(sets)))


if __name__ == "__main__":
    main()
