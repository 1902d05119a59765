"""Names each place that has to handle a new kind of record, where mypy cannot.

mypy names the fold and `wakeline show`, whose matches end in `assert_never`.
"""

import re
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec import inspect

from wakeline.keeping.redactor import Redactor
from wakeline_actors.sanitize import Secrets
from wakeline_journal.records import KINDS, Record, codec

ROOT = Path(__file__).parent.parent
SECRET = "a-made-up-secret-value"
each_kind = pytest.mark.parametrize("kind", KINDS)


def filled(field, digests):
    """A value with the secret in every text, and a new address wherever a blob is referred to."""
    match field:
        case inspect.Metadata():
            digests.append(codec.digest(str(len(digests)).encode()))
            return digests[-1]
        case inspect.StructType(cls=cls, fields=fields):
            return cls(**{each.name: filled(each.type, digests) for each in fields})
        case inspect.UnionType(types=options):
            return filled(options[0], digests)
        case inspect.VarTupleType(item_type=inspect.UnionType(types=options)):
            return tuple(filled(option, digests) for option in options)
        case inspect.VarTupleType(item_type=item):
            return (filled(item, digests),)
        case inspect.TupleType(item_types=items):
            return tuple(filled(item, digests) for item in items)
        case inspect.DictType(key_type=key, value_type=value):
            return {filled(key, digests): filled(value, digests)}
        case inspect.EnumType(cls=options) | inspect.LiteralType(values=options):
            return next(iter(options))
    return {
        inspect.StrType: SECRET,
        inspect.AnyType: {"text": [SECRET]},
        inspect.BoolType: True,
        inspect.IntType: 1,
        inspect.FloatType: 1.0,
        inspect.DecimalType: Decimal(1),
    }[type(field)]


def test_every_class_of_record_is_in_the_union_at_the_end_of_its_module():
    ours = {cls for cls in Record.__subclasses__() if cls.__module__.startswith("wakeline")}
    assert ours == set(KINDS.values())


@each_kind
def test_a_record_lists_its_blobs_for_exports_forks_and_deletion(kind):
    digests = []
    assert set(filled(inspect.type_info(KINDS[kind]), digests).blobs()) == set(digests)


@each_kind
async def test_redaction_masks_every_text_and_blob_and_leaves_a_valid_record(kind):
    record = filled(inspect.type_info(KINDS[kind]), [])

    async def blob(digest, session):
        is_text = kind in ("agent_defined", "model_called") or digest == getattr(record, "whole", 0)
        return codec.encode(SECRET) if is_text else b"\xff" + SECRET.encode()

    redactor = Redactor(SimpleNamespace(blob=blob), Secrets([SECRET]))
    masked = await redactor.record(record, None)
    assert not [digest for digest in masked.blobs() if SECRET.encode() in redactor.blob(digest)]
    assert SECRET.encode() not in codec.encode_checked(masked)


def test_the_inspector_describes_each_kind_or_calls_it_bookkeeping():
    script = (ROOT / "runtime/wakeline/inspector/static/timeline/kinds.js").read_text()
    described = re.search(r"^const KINDS = \{$(.*?)^\};", script, re.M | re.S)[1]
    bookkeeping = re.search(r"const BOOKKEEPING = new Set\(\[(.*?)\]", script, re.S)[1]
    known = re.findall(r"^  (\w+):", described, re.M) + re.findall(r"\w+", bookkeeping)
    assert sorted(known) == sorted([*KINDS, "unreadable"])  # which stands for a damaged record


def test_the_page_of_the_format_has_a_row_for_each_kind():
    page = (ROOT / "docs/journal-format.md").read_text()
    first_cells = re.findall(r"^\| (`.*?) \|", page.split("## Tables")[0], re.M)
    assert sorted(re.findall(r"\w+", " ".join(first_cells))) == sorted(KINDS)
