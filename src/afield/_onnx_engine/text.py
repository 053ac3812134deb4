"""The text half of SigLIP. It is used while fitting, and never saved."""

import json

import numpy as np
from tokenizers import Tokenizer

from afield._arrays import Array, unit_rows
from afield._console import progress
from afield._encoders import downloads
from afield._encoders.onnx_runtime import open_session
from afield._errors import UserError, first_line
from afield._onnx_engine import published
from afield._onnx_engine.graph import Graph
from afield._onnx_engine.network import Network
from afield._onnx_engine.transformer import Weights, siglip_texts

_HALF, _PADDING = "text_model.", "<pad>"


def directions(name: str, texts: list[str]) -> Array:
    try:
        folder = downloads.with_tokenizer(name)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except UserError:
        raise
    except Exception as error:  # which is all that the tokenizer raises
        raise UserError(
            f"Cannot get the text half of '{name}' ({first_line(error)}). Check the connection."
        ) from None
    config, rows = json.loads((folder / "config.json").read_bytes())["text_config"], []
    with published.opened(name) as file, progress("Reading the class names", len(texts)) as advance:
        weights = Weights(config, lambda own: file.get_tensor(_HALF + own))
        positions = weights.array("embeddings.position_embedding.weight", -1, -1)
        network = Network(graph := Graph(), siglip_texts(weights, positions.shape[1]))
        summary = network.summary_of(graph.input("tokens", np.float32, *positions.shape))
        session = open_session(graph.finished({"features": summary}).SerializeToString())
        # SigLIP was trained on lower case, padded to full length, with no mask.
        tokenizer.enable_truncation(len(positions))
        tokenizer.enable_padding(length=len(positions), pad_id=tokenizer.token_to_id(_PADDING))
        vocabulary = file.get_slice(f"{_HALF}embeddings.token_embedding.weight")
        for text in texts:
            words = np.vstack([vocabulary[n : n + 1] for n in tokenizer.encode(text.lower()).ids])
            rows.append(session.run(None, {"tokens": words + positions})[0])
            advance()
    return unit_rows(np.vstack(rows))
