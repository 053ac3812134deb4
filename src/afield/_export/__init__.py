"""The saved model as one ONNX file."""
