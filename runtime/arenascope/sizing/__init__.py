"""Which sizes a model takes and which of them fit, found by planning them.

Planning every size would take hours. A fit reads from the model's shapes the cycle in which they repeat, such
as 32 after five halvings, closes in on the answer, and then plans the sizes that could prove it wrong.
"""
