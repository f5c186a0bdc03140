"""`soop export`."""

from pathlib import Path

from soop.columns.spelling import listed
from soop.export.onnx.convert import require_onnx, to_onnx
from soop.runs.folder import check_outputs, model_inputs
from soop.runs.log import Log
from soop.runs.scoring import open_model
from soop.storage.atomic import atomic_write


def export(model: str, *, onnx: str, target: str | None, overwrite: bool, verbose: bool) -> None:
    """Write the model of a run's folder or a model file as `soop.to_onnx` gives it."""
    try:
        require_onnx()
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
    log, path = Log(verbose), Path(onnx).expanduser()
    check_outputs([path], model_inputs(model), overwrite=overwrite, option="--onnx")
    proto = to_onnx(open_model(model, None, log), target=target)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(proto.SerializeToString())
    log.info(
        f"Wrote {path}, which was checked against the model in onnxruntime",
        f"Inputs: {listed([port.name for port in proto.graph.input], 30)}",
        f"Outputs: {listed([port.name for port in proto.graph.output])}",
    )
