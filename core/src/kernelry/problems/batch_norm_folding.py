"""An inference batchnorm, folded into the weights of the layer before it."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import forms
from kernelry.problems.batch_norm import Normalizing
from kernelry.problems.tensor import Tensor


@attrs.frozen(kw_only=True)
class FoldBatchNorm(Normalizing):
    """The weights and the bias of a layer that also does the inference batchnorm after it."""

    primitive = "fold_batch_norm"

    w: forms.Sizes
    """With the output channels first."""

    shift: bool = False
    """The batchnorm's own bias; `bias` is the layer's."""

    @property
    def rank(self) -> int:
        return len(self.w)

    def checked(self) -> Mapping[str, Any]:
        if not self.w:
            raise ArgumentError("w has no axes; its first must be the output channels")
        return super().checked()

    def fields(self) -> dict[str, str]:
        return {"w": ""} | super().fields()  # The shape leads the text.

    def dense_inputs(self) -> dict[str, Tensor]:
        dtypes = dict.fromkeys(("mean", "var"), self.statistics_dtype)
        dtypes |= {name: self.parameter_dtype for name in ("scale", "shift") if getattr(self, name)}
        dtypes |= {"bias": self.dtype} if self.bias else {}
        vectors = {name: self.tensor(self.w[:1], dtype) for name, dtype in dtypes.items()}
        return {"w": self.tensor(self.w)} | vectors

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"new_w": self.tensor(self.w), "new_bias": self.tensor(self.w[:1])}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        gain = inputs.get("scale", 1) / np.sqrt(inputs["var"] + self.eps)
        bias = (inputs.get("bias", 0) - inputs["mean"]) * gain + inputs.get("shift", 0)
        return {"new_w": (inputs["w"].T * gain).T, "new_bias": bias}

    def fill_empty(self, new_w: Any, new_bias: Any, **inputs: Any) -> None:  # type: ignore[override]
        new_bias[...] = self.reference(inputs)["new_bias"]
