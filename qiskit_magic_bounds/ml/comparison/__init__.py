"""Choosing among candidate models.

Entry point: ``compare.compare``. ``measures`` trains one candidate and measures it,
``baselines`` has the classical ones, ``advantage`` the interval between the two, and ``table`` the
result.
"""
