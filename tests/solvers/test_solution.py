"""Solutions are data: they are chained, rebound and made conditional before they run."""

import numba
import numpy as np
import pytest

import kernelry as kr
from convolving import assert_close, line, normal, reference
from kernelry.problems import ConvProblem, Tensor
from kernelry.runtime import machine_code
from kernelry.runtime.loading import load, load_prepared
from kernelry.runtime.natives import natives
from kernelry.solvers import (
    Kernel,
    NativeStep,
    PythonStep,
    Refusal,
    Solution,
    counters,
    hookimpl,
    operands,
    packed,
    private,
    require,
    shared,
    table,
)
from kernelry.solvers.buffers import Buffer, Kind
from kernelry.tuning.choose import context_for
from toy_steps import affine, operand, run

X = np.arange(4, dtype="f")
IN, OUT = operand("x", X), operand("y", X)


@pytest.fixture
def native_calls(monkeypatch):
    calls, run = [], natives.run
    monkeypatch.setattr(natives, "run", lambda *words: calls.append(words) or run(*words))
    return calls


@pytest.mark.parametrize("prepared", [False, True])
def test_two_convolutions_run_in_one_native_call(prepared, native_calls):
    x, w1, w2 = normal(1, 8, 12, 12), normal(16, 8, 3, 3), normal(4, 16, 1, 1)
    first = ConvProblem.of(x.shape, w1.shape, activation="relu")
    second = ConvProblem.of(first.y, w2.shape)
    context, between = context_for(first, prepared=prepared), shared("between", first.y)
    both = Solution.chain(
        context.plan(first, exact=True).bind("first", w=operand("w1", w1), y=between),
        context.plan(second, exact=True).bind("second", w=operand("w2", w2), x=between),
    )
    y = np.empty(second.y, "f")
    if prepared:
        linked, arrays = load_prepared(both, ["x", "y"], {"w1": w1, "w2": w2}, context), (x, y)
    else:
        linked, arrays = load(both, ["x", "y", "w1", "w2"], context), (x, y, w1, w2)
    native_calls.clear()
    linked(arrays)
    assert len(native_calls) == 1
    assert_close(y, reference(reference(x, w1, activation="relu"), w2))


def test_python_steps_run_between_native_ones():
    first, second, y = shared("first", 4), shared("second", 4), np.empty(4, "f")
    add = PythonStep(
        lambda a, b, out: np.add(a, b, out),
        {"a": first, "b": table([5, 6, 7, 8], "float32"), "out": second},
    )
    run([affine(IN, first, scale=10), add, affine(second, OUT, shift=0.5)], x=X, y=y)
    assert y.tolist() == [5.5, 16.5, 27.5, 38.5]


def test_a_python_step_that_raises_spoils_no_later_run():
    y = np.empty(4, "f")
    with pytest.raises(ZeroDivisionError):
        run([PythonStep(lambda: None, {}), PythonStep(lambda: 1 / 0, {})])
    run([affine(IN, OUT, shift=1)], x=X, y=y)
    assert y.tolist() == [1, 2, 3, 4]


def test_a_plain_njit_function_is_a_solver(install):
    @numba.njit
    def correlate(x, w, y):
        for at in range(y.shape[2]):
            y[0, 0, at] = x[0, 0, at] * w[0, 0, 0] + x[0, 0, at + 1] * w[0, 0, 1]

    class Plain:
        name, primitive = "toy.plain", "conv"

        @hookimpl
        def is_applicable(self, problem):
            return require(problem, x=(1, 1, 3), w=(1, 1, 2))

        @hookimpl
        def get_solution(self, problem):
            return Solution([PythonStep(correlate, operands(problem))])

    install(Plain())
    x, w = line(1, 2, 3), line(1, 10)
    assert kr.conv(x, w, solver="toy").tolist() == [[[21, 32]]]
    assert kr.Conv(w, solver="toy")(x[..., ::-1]).tolist() == [[[23, 12]]]
    with pytest.raises(kr.ArgumentError, match=r"needs w=\(1, 1, 2\), got \(1, 1, 1\)"):
        kr.conv(x, line(1), solver="toy")


def test_a_fallback_prepares_and_runs_only_when_its_flag_is_raised():
    flag, doubled, y = counters("flag"), packed("doubled", 4), np.empty(4, "f")
    check = PythonStep(lambda x, flag: np.add(flag, x[0] < 0, flag), {"x": IN, "flag": flag})
    fallback = Solution([affine(doubled, OUT, shift=1)], [affine(IN, doubled, scale=2)])
    whole = Solution.chain(Solution([affine(IN, OUT), check]), fallback.only_if(flag))
    assert whole.prepare == ()
    for x, expected in (X, X), (X - 1, 2 * X - 1), (X, X):
        run(whole.steps, x=x, y=y)
        assert y.tolist() == expected.tolist()


def test_a_fallback_that_is_not_needed_is_not_compiled():
    step = NativeStep(Kernel("toy_kernels:affine_kernel", {"unknown_option": 1}), {})
    run(Solution([step]).only_if(counters("flag")).steps)
    assert not machine_code.is_ready(machine_code.Build.of(step))


def test_fallbacks_do_not_nest():
    with pytest.raises(ValueError, match="fallback of its own"):
        Solution([affine(IN, OUT)]).only_if(counters("a")).only_if(counters("b"))


def test_bound_parts_keep_their_scratch_apart_and_their_offsets():
    part = Solution([affine(IN, shared("own", 4), scale=2), affine(shared("own", 4), OUT)])
    y = np.zeros(8, "f")
    both = Solution.chain(part.bind("a"), part.bind("b", x=OUT, y=OUT + 4))
    run(both.steps, x=X, y=y)
    assert y.tolist() == [0, 2, 4, 6, 0, 4, 8, 12]
    assert both.workspace(threads=1) == 2 * part.workspace(threads=1)


def test_a_chain_prepares_once_what_its_parts_share():
    part = Solution([affine(packed("w", 4), OUT)], [affine(IN, packed("w", 4))])
    assert Solution.chain(part, part) == Solution(part.steps * 2, part.prepare)


def test_workspace_counts_shared_memory_once_and_private_memory_for_each_thread():
    steps = [affine(shared("a", 10) + 5, private("b", 3)), affine(shared("a", 10), private("c", 7))]
    assert Solution(steps, [affine(IN, packed("w", 100))]).workspace(threads=2) == 4 * (15 + 2 * 7)


def test_a_refusal_is_falsy_and_names_the_first_unmet_need():
    problem = ConvProblem.of((1, 1, 9), (1, 1, 3), stride=2, dilation=2)
    assert require(problem, groups=1) is True
    verdict = require(problem, groups=1, stride=(1,)) and require(problem, dilation=(1,))
    assert verdict == Refusal("needs stride=(1,), got (2,)")


def test_a_python_step_sees_any_view_of_a_strided_operand():
    x, found = np.arange(12, dtype="f")[::-2], []
    part = Buffer(Kind.OPERAND, "x", Tensor((2, 2), "float32", (0, -4)), offset=-2)
    run([PythonStep(lambda part: found.append(part.tolist()), {"part": part})], x=x)
    assert found == [[[9, 5], [9, 5]]]
