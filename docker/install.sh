#!/bin/sh
# Installs afield for serving an ONNX file, into a new virtual environment at $1.
set -eu
cd "$(dirname "$0")/.."
python3 -m venv --without-pip "$1"
python3 -m pip --python "$1/bin/python" install --quiet --no-compile --requirement docker/requirements.txt
python3 -m pip --python "$1/bin/python" install --quiet --no-deps .
