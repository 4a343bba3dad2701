"""Groups: what a person would circle, each made of one cluster or several.

``pieces`` finds the blocks of rows that the draws keep together, ``geometry`` says how they lie,
``tree`` joins them and weighs each split, ``cutting`` picks k branches, and ``placing`` gives every
row its probabilities. docs/groups.md has the rule in a page.
"""
