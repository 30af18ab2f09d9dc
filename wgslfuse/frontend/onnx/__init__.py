"""An ONNX model to a spec and a checkpoint. `importing.py` has the stages, in order."""
