"""Where prices and windows come from: the user's price file, else the price library."""

from wakeline.pricing.catalog import Catalog
from wakeline.pricing.lookup import listing_of
from wakeline.pricing.price_file import read_price_file

__all__ = ["Catalog", "listing_of", "read_price_file"]
