"""What sessions cost, and why the cache missed. Each report is read from the journal alone."""

from wakeline.reports.changes import Change
from wakeline.reports.costs import By, CostReport, CostRow, cost
from wakeline.reports.explanations import Explanation
from wakeline.reports.misses import CauseTotal, MissReport, explain, misses
from wakeline.reports.periods import Period
from wakeline.reports.spend import Spend
from wakeline.reports.surfaces import RentReport, SurfaceRent, rent

__all__ = [
    "By",
    "CauseTotal",
    "Change",
    "CostReport",
    "CostRow",
    "Explanation",
    "MissReport",
    "Period",
    "RentReport",
    "Spend",
    "SurfaceRent",
    "cost",
    "explain",
    "misses",
    "rent",
]
