"""A pin by a file would give every selection from that file one key."""

import polars as pl
import pytest
from lxml import etree, objectify

import fingerprint as fp


@pytest.mark.parametrize("part", [pl.LazyFrame({"a": [1]}), etree.fromstring("<a><b/></a>")[0]])
def test_no_pin_is_offered_for_a_part(part):
    with pytest.raises(fp.UnhashableError, match=r"collect\(\)|tostring\(\)") as caught:
        fp.cached(lambda part: 1)(part)
    assert "pin" not in caught.value.fix


def test_an_element_that_can_be_pickled_has_a_key():
    keys = [fp.hash_object(objectify.fromstring(f"<a><b>{n}</b></a>")) for n in (1, 1, 2)]
    assert keys[0] == keys[1] != keys[2]
