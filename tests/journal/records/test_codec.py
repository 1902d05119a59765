"""Properties of the codec, over records of every kind drawn from their own types."""

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import inspect

from wakeline import JournalDamaged, Limits
from wakeline_journal.records import KINDS, codec

SCALARS = {
    inspect.NoneType: st.none(),
    inspect.BoolType: st.booleans(),
    inspect.IntType: st.integers(-(2**63), 2**63 - 1),
    inspect.FloatType: st.floats(allow_nan=False, allow_infinity=False),
    inspect.StrType: st.text(max_size=8),
    inspect.DecimalType: st.decimals(allow_nan=False, allow_infinity=False),
}
JSON = st.recursive(
    st.one_of([SCALARS[kind] for kind in SCALARS if kind is not inspect.DecimalType]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


def values(kind):
    match kind:
        case inspect.StructType(cls=cls) if cls is Limits:  # it refuses what is not above 0
            return st.builds(Limits, steps=st.integers(1, 99), cost=st.none() | st.decimals(1, 9))
        case inspect.StructType(cls=cls, fields=fields):
            drawn = {field.name: values(field.type) for field in fields}
            needed = {field.name: drawn.pop(field.name) for field in fields if field.required}
            return st.fixed_dictionaries(needed, optional=drawn).map(lambda given: cls(**given))
        case inspect.Metadata(type=annotated):
            return values(annotated)
        case inspect.UnionType(types=options):
            return st.one_of(list(map(values, options)))
        case inspect.VarTupleType(item_type=item):
            return st.lists(values(item), max_size=2).map(tuple)
        case inspect.TupleType(item_types=items):
            return st.tuples(*map(values, items))
        case inspect.DictType(key_type=key, value_type=value):
            return st.dictionaries(values(key), values(value), max_size=2)
        case inspect.EnumType(cls=options) | inspect.LiteralType(values=options):
            return st.sampled_from(options)
        case inspect.AnyType():
            return JSON
    return SCALARS[type(kind)]


@pytest.mark.parametrize("kind", KINDS)
@settings(
    derandomize=True,
    max_examples=20,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(st.data(), st.integers(1, 2**40), st.binary(min_size=16, max_size=16), st.integers(1, 255))
def test_a_record_comes_back_whole_and_only_in_its_place(kind, data, seq, previous, flip):
    record = data.draw(values(inspect.type_info(KINDS[kind])))
    _, body, hash = codec.seal(record, seq, 1.5, previous)
    read = codec.unseal("s", seq, body, hash, previous).record
    assert read == msgspec.structs.replace(record, seq=seq, time=1.5)
    assert codec.encode(read) == body and b"\n" not in body

    spoilt = bytearray(body)
    spoilt[data.draw(st.integers(0, len(body) - 1))] ^= flip
    for wrong in (
        (seq, bytes(spoilt), hash, previous),
        (seq, body[:-1], hash, previous),
        (seq + 1, body, hash, previous),
        (seq, body, hash, codec.GENESIS),
    ):
        with pytest.raises(JournalDamaged):
            codec.unseal("s", *wrong)
