"""A listing says what the price library would."""

import datetime
import itertools

from genai_prices import data, types

from wakeline.pricing import library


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
