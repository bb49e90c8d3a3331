"""Nested plain values, drawn from few scalars so that near misses are common."""

from hypothesis import strategies as st

scalars = st.sampled_from([None, True, False, 0, 1, 2**70, 0.0, -0.0, 1.0, "", "a", "é", b"a"])
hashables = st.recursive(scalars, lambda s: st.lists(s, max_size=2).map(tuple), max_leaves=3)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.sampled_from("abc") | hashables, inner, max_size=3)
        | st.frozensets(hashables, max_size=3)
    ),
    max_leaves=8,
)
