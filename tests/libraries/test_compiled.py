"""numba's and jax's functions count by their Python code, compiled or not."""

from support import edit_tests

PRELUDE = """
import jax, numba, numpy
def into(x, out):
    out[0] = x.sum()
"""
SAME = {
    "numba compiled": "obj = numba.njit(lambda x: x + 1)\n<<~ obj(1)>>",
    "numba helper compiled": "inner = numba.njit(lambda x: x)\nobj = numba.njit(lambda x: inner(x))\n<<~ obj(1)>>",
    "vectorized and compiled": "obj = numba.vectorize(lambda x: x + 1)\n<<~ obj(numpy.ones(2))>>",
    "generalized and compiled": "obj = numba.guvectorize('(n)->()')(into)\n<<~ obj(numpy.ones(2), numpy.zeros(1)[0:1].reshape(()))>>",
    "jax moved": "<<~ pass\npass>>\nobj = jax.jit(lambda x: x + 1)",
    "jax traced": "obj = jax.jit(jax.grad(lambda x: jax.nn.relu(x) * 2))\n<<~ obj(1.0)>>",
}
DIFFER = {
    "numba code": "obj = numba.njit(lambda x: x + <<1 ~ 2>>)",
    "numba global": "N = <<1 ~ 2>>\nobj = numba.njit(lambda x: x + N)",
    "numba option": "obj = numba.njit(fastmath=<<True ~ False>>)(lambda x: x)",
    "numba signature": "obj = numba.njit('<<f4(f4) ~ f8(f8)>>')(lambda x: x)",
    "numba locals": "obj = numba.njit(locals={'x': numba.<<float32 ~ float64>>})(lambda x: x)",
    "vectorized code": "obj = numba.vectorize(lambda x: x + <<1 ~ 2>>)",
    "vectorized signature": "obj = numba.vectorize(['<<f4(f4) ~ f8(f8)>>'])(lambda x: x)",
    "generalized layout": "obj = numba.guvectorize('(n)-><<() ~ (n)>>')(into)",
    "jax code": "obj = jax.jit(lambda x: x + <<1 ~ 2>>)",
    "jax closure": "weights = jax.numpy.ones(2) * <<1 ~ 2>>\nobj = jax.jit(lambda x: x @ weights)",
    "jax option": "obj = jax.jit(lambda x, y: x, static_argnums=<<0 ~ 1>>)",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)
