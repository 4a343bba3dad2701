"""Groups: what a person would circle, each made of one cluster or several.

``pieces`` finds the blocks of rows that the draws keep together, ``leak`` measures how far two sets
of pieces run into each other, ``tree`` joins them, and ``result`` cuts the tree and places rows.
"""
