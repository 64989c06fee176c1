"""`activation` and its gradient: what each kind means, and how a call behaves."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy import inf, nan

import kernelry as kr
from differences import assert_gradient
from kernelry.problems import Activation, ActivationBackward
from kernelry.problems.activations import KINDS
from kernelry.problems.formulas import FORMULAS
from kernelry.runtime.machine_code import Build

RANDOM = np.random.default_rng(0)
X = np.concatenate([np.arange(-8, 8.1, 0.25), 3 * RANDOM.standard_normal(200)])
"""It has the kinks of all the functions below."""

DY = RANDOM.standard_normal(X.shape)
A, B, G = 0.25, 1.5, 2.3


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def domain_of(kind, x):
    return abs(x) + 0.1 if FORMULAS[KINDS[kind].formula].positive else x


V = np.maximum(A + B * X, 1e-6)

# The call, y and the slope. MIOpen's kernel leaves dy out of POWER's gradient; this one has it.
MIOPEN = {
    "PASTHRU": ("identity", {}, X, 1),
    "LOGISTIC": ("sigmoid", {}, logistic(X), logistic(X) * (1 - logistic(X))),
    "TANH": (
        "scaled_tanh",
        {"alpha": A, "beta": B},
        B * np.tanh(A * X),
        A * (B - (B * np.tanh(A * X)) ** 2 / B),
    ),
    "RELU": ("relu", {}, np.maximum(0, X), X > 0),
    "SOFTRELU": ("softplus", {}, np.log1p(np.exp(X)), logistic(X)),
    # "abs" has the same values, but torch's slope of 0 at 0.
    "ABS": ("leaky_relu", {"negative_slope": -1}, abs(X), np.where(X > 0, 1, -1)),
    "POWER": (
        "power",
        {"alpha": A, "beta": B, "gamma": G},
        np.where(V > 1e-6, V**G, 0),
        np.where(V > 1e-6, B * G * V**G / V, 0),
    ),
    "CLIPPEDRELU": ("clip", {"min": 0, "max": B}, X.clip(0, B), (X > 0) & (X <= B)),
    "LEAKYRELU": (
        "leaky_relu",
        {"negative_slope": A},
        np.where(X > 0, X, A * X),
        np.where(X > 0, 1, A),
    ),
    "ELU": (
        "elu",
        {"alpha": A},
        np.where(X > 0, X, A * (np.exp(X) - 1)),
        np.where(X > 0, 1, A * np.exp(X)),
    ),
}


@pytest.mark.parametrize("mode", MIOPEN)
def test_the_modes_of_miopen(mode):
    kind, parameters, y, slope = MIOPEN[mode]
    assert_close(kr.activation(X, kind, **parameters), y)
    assert_close(kr.activation_backward(X, DY, kind, **parameters), DY * slope)


AB, BOUNDS = {"alpha": A, "beta": B}, {"min": A, "max": B}

ONEDNN = {
    "relu": ("leaky_relu", {"negative_slope": A}, lambda x: np.where(x > 0, x, A * x)),
    "elu": ("elu", {"alpha": A}, lambda x: np.where(x > 0, x, A * (np.exp(x) - 1))),
    "clip": ("clip", BOUNDS, lambda x: np.minimum(np.maximum(x, A), B)),
    "clip_v2": ("clip_v2", BOUNDS, lambda x: np.minimum(np.maximum(x, A), B)),
    "linear": ("linear", AB, lambda x: A * x + B),
    "pow": ("pow", {"scale": A, "exponent": G}, lambda x: A * x**G),
    "hardsigmoid": ("hardsigmoid", AB, lambda x: np.maximum(0, np.minimum(1, A * x + B))),
    "hardswish": ("hardswish", AB, lambda x: x * np.maximum(0, np.minimum(1, A * x + B))),
    "soft_relu": ("soft_relu", {"alpha": -A}, lambda x: np.log1p(np.exp(-A * x)) / -A),
    "swish": ("swish", {"alpha": B}, lambda x: x / (1 + np.exp(-B * x))),
    "abs": ("abs", {}, np.abs),
    "exp": ("exp", {}, np.exp),
    "log": ("log", {}, np.log),
    "sqrt": ("sqrt", {}, np.sqrt),
    "square": ("square", {}, np.square),
    "tanh": ("tanh", {}, np.tanh),
    "round": ("round", {}, lambda x: [round(value) for value in x.tolist()]),
    "logistic": ("logistic", {}, logistic),
    "mish": ("mish", {}, lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    "gelu_erf": ("gelu_erf", {}, lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5))),
    "gelu_tanh": (
        "gelu_tanh",
        {},
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
}


@pytest.mark.parametrize("name", ONEDNN)
def test_the_functions_of_onednn(name):
    kind, parameters, formula = ONEDNN[name]
    x = domain_of(kind, X)
    assert_close(kr.activation(x, kind, **parameters), formula(x))


def test_the_two_clips_differ_in_the_slope_at_the_upper_bound():
    x, dy = np.array([A, 1, B, 2]), np.ones(4)
    assert kr.activation_backward(x, dy, "clip", **BOUNDS).tolist() == [0, 1, 1, 0]
    assert kr.activation_backward(x, dy, "clip_v2", **BOUNDS).tolist() == [0, 1, 0, 0]


CALLS = {kind: {} for kind in KINDS} | {
    kind: parameters for kind, parameters, *_ in (*MIOPEN.values(), *ONEDNN.values())
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_gradient_matches_finite_differences(kind):
    x, dy, parameters = domain_of(kind, X[-24:]) / 2, DY[-24:], CALLS[kind]
    found = kr.activation_backward(x, dy, kind, **parameters)
    assert_gradient(found, lambda x: kr.activation(x, kind, **parameters), x, dy)


@pytest.mark.parametrize("kind", [k for k in KINDS if FORMULAS[KINDS[k].formula].from_result])
def test_a_gradient_follows_from_the_result(kind):
    x, parameters = domain_of(kind, X), CALLS[kind]
    y = kr.activation(x, kind, **parameters)
    found = kr.activation_backward(y, DY, kind, from_result=True, **parameters)
    assert_close(found, kr.activation_backward(x, DY, kind, **parameters))


def test_a_clipped_result_is_noticed_though_its_bound_was_rounded():
    x, bounds = np.array([-1, 0, 1], "float16"), {"min_val": -0.1, "max_val": 0.1}
    y = kr.activation(x, "hardtanh", **bounds)
    dx = kr.activation_backward(y, np.ones_like(x), "hardtanh", from_result=True, **bounds)
    assert dx.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        *((kind, {}) for kind in ("relu", "relu6", "leaky_relu", "elu", "sigmoid", "tanh", "silu")),
        *((kind, {}) for kind in ("mish", "gelu", "hardtanh", "hardsigmoid", "hardswish", "abs")),
        *((kind, {}) for kind in ("softplus", "erf", "expm1", "log1p", "round")),
        ("gelu", {"approximate": "tanh"}),
        ("softplus", {"beta": 2, "threshold": 5}),
        ("hardtanh", {"min_val": -2, "max_val": 0.5}),
        ("pow", {"exponent": -1.5}),
    ],
    ids=str,
)
def test_values_and_gradients_are_those_of_torch(torch, kind, parameters):
    x = torch.tensor(domain_of(kind, X), requires_grad=True)
    y = (getattr(torch.nn.functional, kind, None) or getattr(torch, kind))(x, **parameters)
    y.backward(dy := torch.tensor(DY))
    torch.testing.assert_close(kr.activation(x.detach(), kind, **parameters), y)
    torch.testing.assert_close(kr.activation_backward(x.detach(), dy, kind, **parameters), x.grad)


@pytest.mark.parametrize(
    ("kind", "x", "expected"),
    [
        ("relu", [nan, -inf], [nan, 0]),
        ("softplus", [100, -20], [100, 2.0611536e-9]),
        ("sigmoid", [-100, -20, 100], [0, 2.0611536e-9, 1]),
        ("gelu", [-inf, inf, 3.4e38], [0, inf, 3.4e38]),
        ("gelu_tanh", [-inf, inf, 3.4e38], [0, inf, 3.4e38]),
        ("silu", [-inf, inf], [0, inf]),
        ("tanh", [1e-8, 100], [1e-8, 1]),
        ("elu", [-1e-8], [-1e-8]),
    ],
)
def test_values_that_a_textbook_formula_loses(kind, x, expected):
    np.testing.assert_allclose(kr.activation(np.array(x, "float32"), kind), expected, rtol=1e-6)


def test_a_sweep_over_a_parameter_compiles_nothing(monkeypatch):
    x = abs(X) + 1
    kr.activation(x, "pow")
    monkeypatch.delattr(Build, "key")  # Nothing is even looked for in the cache.
    for exponent in -1, 0, 0.3, 0.5, 2, 9:
        assert_close(kr.activation(x, "pow", exponent=exponent), x**exponent)


VIEWS = {
    "dense": lambda a: a,
    "channels last": lambda a: a.transpose(0, 3, 1, 2),
    "sliced": lambda a: a[::-1, :, 1:, 2:-1],
}


@pytest.mark.parametrize("dtype", ["float32", ml_dtypes.bfloat16])
@pytest.mark.parametrize("view", VIEWS.values(), ids=list(VIEWS))
def test_large_arrays_are_changed_in_place(view, dtype):
    whole = np.random.default_rng(1).standard_normal((3, 67, 53, 79), "f").astype(dtype)
    expected, x = whole.astype("f8"), view(whole)
    view(expected)[...] = KINDS["elu"].apply(view(expected))
    assert kr.activation(x, "elu", out=x) is x
    np.testing.assert_allclose(whole.astype("f8"), expected, rtol=4 * ml_dtypes.finfo(dtype).eps)


def test_a_gradient_may_replace_a_dy_of_another_layout():
    x, dy = np.random.default_rng(2).standard_normal((2, 3, 37, 41, 150), "f")
    dy = np.ascontiguousarray(dy.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    expected = np.where(x > 0, dy, 0)
    assert kr.activation_backward(x, dy, "relu", out=dy) is dy
    np.testing.assert_array_equal(dy, expected)


def test_the_result_has_the_shape_and_the_layout_of_x():
    x = X[:120].reshape(2, 3, 4, 5).transpose(0, 3, 1, 2)
    assert kr.activation(x, "relu").strides == x.strides
    assert kr.activation(x[:0], "relu").shape == (0, 5, 3, 4)
    assert kr.activation(np.array(-2.0), "abs").tolist() == 2


@pytest.mark.parametrize(
    ("kind", "options", "error", "message"),
    [
        ("rleu", {}, ValueError, "kind='rleu' is unknown; use one of identity, linear, relu,"),
        (np.tanh, {}, TypeError, "kind=.* must be a name"),
        ("relu", {"alpha": 1}, ValueError, "alpha=1 is no parameter of relu; it has none"),
        ("hardtanh", {"min": 0}, ValueError, "its parameters are min_val, max_val"),
        ("elu", {"alpha": "1"}, TypeError, "alpha='1' must be a number"),
        ("elu", {"alpha": nan}, TypeError, "alpha=nan must be a number"),
        ("softplus", {"beta": 0}, ValueError, "beta=0 divides by zero"),
        ("gelu", {"approximate": True}, ValueError, "use one of none, tanh"),
        ("gelu", {"from_result": True}, ValueError, "does not work for gelu; pass the forward"),
        ("elu", {"from_result": True, "alpha": -1}, ValueError, "alpha=-1.0 hides the sign of x"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(kind, options, error, message):
    out = np.zeros_like(X)
    with pytest.raises(error, match=message):
        kr.activation_backward(X, DY, kind, out=out, **options)
    assert not out.any()


def test_arrays_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match=r"dy has shape \(3,\)"):
        kr.activation_backward(X, DY[:3], "relu")
    with pytest.raises(TypeError, match="int64"):
        kr.activation(np.arange(3), "relu")


@pytest.mark.parametrize(
    "text",
    [
        "activation x=2x3 kind=gelu",
        "activation x=2x3x4x5 kind=clip min=0 max=6.5 dtype=float16 layout=NHWC",
        "activation_backward x=2x3 kind=elu alpha=0.5 from_result=true dy_strides=-6x2",
    ],
)
def test_the_text_reads_back(text, registry):
    (problem,) = registry.reader.read(text)
    assert str(problem) == text


def test_equal_functions_are_equal_problems():
    given = Activation(x=(3,), kind="hardtanh", parameters={"max_val": 2, "min_val": -1})
    assert given == Activation(x=(3,), kind="hardtanh", parameters={"max_val": 2.0})
    assert given.gradients() == [
        ActivationBackward(x=(3,), kind="hardtanh", parameters={"max_val": 2})
    ]


@pytest.mark.parametrize(
    "words", ["kind=power alpha=0.1 gamma=-1", "kind=log", "kind=hardswish alpha=0.7 beta=-2.5"]
)
def test_find_accepts_right_results_beside_poles_and_jumps(words):
    for primitive in "activation", "activation_backward":
        (result,) = kr.find(f"{primitive} x=200000 {words}")
        assert result.verified
