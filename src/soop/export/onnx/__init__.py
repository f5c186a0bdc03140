"""`soop.to_onnx`, which writes a fitted model as an ONNX graph of standard operators, in float64.

`graph` builds nodes from expressions that read like NumPy, and `inputs` declares the graph's inputs. Each family has a
*converter*, a function from a model and its input `Table` to `Outputs`. `convert` chooses the converter by class, and
`verify` compares the finished graph with the model in onnxruntime. Only `graph` and `verify` import the onnx packages.
"""
