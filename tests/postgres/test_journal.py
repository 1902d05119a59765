from wakeline.testing.conformance import JournalConformance
class TestConformance(JournalConformance):
    pass
