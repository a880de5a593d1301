"""Show reports as text, as HTML and as Matplotlib figures.

Entry points:

- ``plots``: the plots of one report, and of several models.
- ``summary``: ``summary`` and ``comparison``, which choose what a printed report says.
- ``tables``: ``Printable``, ``Table`` and ``Bullets``, which lay out any record.
- ``axes``: the axes, legends and scales that all plots use.
"""
