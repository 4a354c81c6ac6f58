"""An agent as one file that goes from the env's observation to its action: ONNX, a C header or a numpy module."""
