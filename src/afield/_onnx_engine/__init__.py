"""The default backbones on a CPU, through onnxruntime and with no torch."""
