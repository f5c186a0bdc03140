"""Peers that compile LightGBM's trees to machine code, and only predict."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from unittest.mock import patch

from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_squared_error

from benchmarks.data import Data
from benchmarks.workload import Factory

Predict = Callable[[Any], Any]


class CompiledPredictor(ABC):
    """For regression or two classes. Compiling takes seconds, so it waits until a model first predicts."""

    def __init__(self, lightgbm: Factory) -> None:
        self._lightgbm = lightgbm()

    def fit(self, X: Any, y: Any) -> Self:
        self._lightgbm.fit(X, y)
        return self

    @cached_property
    def predict(self) -> Predict:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self._lightgbm.booster_.save_model(path := Path(folder) / "model.txt")
            return self._compile(path)

    def loss(self, data: Data) -> float:
        return (log_loss if is_classifier(self._lightgbm) else mean_squared_error)(
            data.y_test, self.predict(data.X_test)
        )

    @abstractmethod
    def _compile(self, path: Path) -> Predict: ...


class Lleaves(CompiledPredictor):
    def __init__(self, lightgbm: Factory) -> None:
        import lleaves

        super().__init__(lightgbm)
        self._load = lleaves.Model

    def _compile(self, path: Path) -> Predict:
        """lleaves 1.3 calls two parts of llvmlite that the version which Numba needs has dropped."""
        model, passes = self._load(str(path)), {"PassManagerBuilder": _Passes, "ModulePassManager": _Passes}
        with patch.multiple("llvmlite.binding", create=True, initialize=lambda: None, **passes):
            model.compile()
        return lambda X: model.predict(X, n_jobs=1 if len(X) == 1 else 2)  # as its manual advises


class _Passes:
    """LLVM's level 3 optimisations, behind the interface of the old pass manager and its builder."""

    def populate(self, manager: Any) -> None:
        pass

    def run(self, module: Any) -> None:
        from llvmlite import binding

        binding.initialize_native_target()
        target = binding.Target.from_default_triple()
        machine = target.create_target_machine(binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
        builder.getModulePassManager().run(module, builder)


class Tl2cgen(CompiledPredictor):
    def __init__(self, lightgbm: Factory) -> None:
        import tl2cgen
        import treelite

        super().__init__(lightgbm)
        self._tl2cgen, self._load = tl2cgen, treelite.frontend.load_lightgbm_model

    def _compile(self, path: Path) -> Predict:
        tl2cgen, library = self._tl2cgen, path.with_suffix(".so")
        tl2cgen.export_lib(self._load(path), "gcc", library, options=["-march=native"])
        predictor = tl2cgen.Predictor(library, nthread=2)
        return lambda X: predictor.predict(tl2cgen.DMatrix(X)).ravel()


def compiled_predictors(lightgbm: Factory) -> dict[str, Factory]:
    return {"lleaves": partial(Lleaves, lightgbm), "tl2cgen": partial(Tl2cgen, lightgbm)}
