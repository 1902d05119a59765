"""List prices are kept in the cache folder, so that most processes never import their library."""

import datetime
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from genai_prices import data, types

from wakeline.pricing import library

ASK = """
import sys, wakeline
from wakeline.pricing import Catalog
price = Catalog().price(wakeline.model(sys.argv[1]).target, 1.8e9)
print(price and price.tiers[0].input, "genai_prices" in sys.modules)
"""


@pytest.fixture
def ask(tmp_path):
    def ask(spec="anthropic:claude-haiku-4-5", home=tmp_path):
        places = {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
        command = [sys.executable, "-c", ASK, spec]
        return subprocess.check_output(command, env=os.environ | places, text=True).split()

    return ask


@pytest.mark.parametrize(("model", "rate"), [("claude-haiku-4-5", "1"), ("unheard-of", "None")])
def test_only_the_first_process_imports_the_library(ask, model, rate):
    assert [ask(f"anthropic:{model}") for _ in range(2)] == [[rate, "True"], [rate, "False"]]


def test_an_excerpt_that_was_cut_short_is_made_again(ask, tmp_path):
    ask()
    [excerpt] = tmp_path.rglob("*.json")
    whole = excerpt.read_bytes()
    excerpt.write_bytes(whole[:-9])
    assert ask() == ["1", "True"]
    assert len(excerpt.read_bytes()) == len(whole)


def test_prices_need_no_cache_folder(ask, tmp_path):
    (tmp_path / "file").touch()
    assert ask(home=tmp_path / "file") == ["1", "True"]


def test_prices_need_no_home():
    homeless = "import os, pwd; os.environ.clear(); pwd.getpwuid = {}.__getitem__"
    command = [sys.executable, "-c", homeless + ASK, "anthropic:claude-haiku-4-5"]
    assert subprocess.check_output(command, text=True).split() == ["1", "True"]


def test_an_upgrade_of_the_library_is_seen(ask, tmp_path, monkeypatch):
    ask()
    newer = tmp_path / "newer" / "genai_prices"
    shutil.copytree(Path(data.__file__).parent, newer)
    with (newer / "data.py").open("a") as source:
        source.write("providers[0].find_model('claude-haiku-4-5').prices = ModelPrice(")
        source.write("input_mtok=Decimal(7), output_mtok=Decimal(9))\n")
    monkeypatch.setenv("PYTHONPATH", str(newer.parent))
    assert [ask(), ask()] == [["7", "True"], ["7", "False"]]
    (newer.parent / "genai_prices-9.0.dist-info").mkdir()
    (newer.parent / "genai_prices-9.0.dist-info" / "METADATA").write_text("Version: 9.0")
    assert ask() == ["7", "True"]


def test_a_listing_agrees_with_the_library_around_every_change_of_price():
    compared = 0
    for seller in data.providers:
        for model in seller.models:
            found = library.read_listing(seller.id, "", model.id)
            if len(found.prices) < 2 or seller.find_model(model.id) is not model:
                continue
            tiers = [None, "flex", "priority", "fast", "unheard-of"]
            moments = [start + step for start in found.prices for step in (-1, 0, 86_400 * 900)]
            for time, tier in itertools.product(filter(lambda at: at >= 0, moments), tiers):
                when = datetime.datetime.fromtimestamp(time, datetime.UTC)
                listed = model.get_prices(when, tier and {"service_tier": tier, "speed": tier})
                if price := found.price(time, tier):
                    rate = listed.input_mtok
                    flat = rate.base if isinstance(rate, types.TieredPrices) else rate
                    assert price.tiers[0].input == flat, (model.id, when, tier)
                    compared += 1
    assert compared > 1000
