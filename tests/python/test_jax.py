import inspect

import jax
import jax.numpy as jnp
import pytest

import stridewise

QKV = [jax.ShapeDtypeStruct((2, 128, 4, 64), jnp.bfloat16)] * 3


def by_hand(q, k, v):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k)
    weights = jax.nn.softmax(scores)
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


def with_cudnn(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, implementation="cudnn")


def softmax_line():
    return rf"test_jax\.py:{inspect.getsourcelines(by_hand)[1] + 2}: unfused attention.*cudnn"


def test_unfused_attention_fails_with_its_line():
    with pytest.raises(AssertionError, match=softmax_line()):
        stridewise.assert_fused(jax.jit(by_hand), *QKV)


def test_a_program_without_attention_does_not_pass():
    with pytest.raises(AssertionError, match="no_attention\nNo attention was found"):
        stridewise.assert_fused(lambda x, y: x + y, QKV[0], y=QKV[1])
    with pytest.raises(TypeError, match="by position"):
        stridewise.assert_fused(lambda x, target: x + target, QKV[0], target=QKV[1])


@pytest.mark.compiler
def test_a_gpu_that_is_not_here_tells_the_two_apart():
    assert stridewise.assert_fused(jax.jit(with_cudnn), *QKV, target="h100")["fused_forward"] == 1
    with pytest.raises(AssertionError, match=softmax_line()):
        stridewise.assert_fused(jax.jit(by_hand), *QKV, target="h100")
    with pytest.raises(AssertionError, match="no_backward\n.*jax.grad"):
        stridewise.assert_fused(jax.jit(with_cudnn), *QKV, target="a100", backward=True)
    gradient = jax.jit(jax.grad(lambda *qkv: with_cudnn(*qkv).sum().astype(jnp.float32)))
    assert stridewise.assert_fused(gradient, *QKV, target="a100", backward=True)["fused_backward"] == 1


@pytest.mark.compiler
def test_each_target_is_asked_afresh():
    wide_heads = [jax.ShapeDtypeStruct((1, 128, 2, 256), jnp.bfloat16)] * 3
    jitted = jax.jit(with_cudnn)
    assert stridewise.assert_fused(jitted, *wide_heads, target="h100")["fused_forward"] == 1
    with pytest.raises(NotImplementedError, match="<= 128"):
        stridewise.assert_fused(jitted, *wide_heads, target="a100")


FLAGS_IN_TIME = """
import os, jax, stridewise
os.environ["LIBTPU_INIT_ARGS"] = "--xla_tpu_scoped_vmem_limit_kib=1234"
stridewise.apply_flags("v6e-256")
print(os.environ["LIBTPU_INIT_ARGS"], flush=True)
jax.numpy.zeros(1)
stridewise.apply_flags("v6e-256")
"""


def test_flags_are_set_until_jax_starts(python):
    printed, error = python(FLAGS_IN_TIME).communicate(timeout=120)
    assert "--xla_tpu_scoped_vmem_limit_kib=1234" in printed
    assert "--xla_tpu_enable_latency_hiding_scheduler=true" in printed
    assert "RunError: it is too late" in error
